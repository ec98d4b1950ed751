apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, services.yaml, disruption-budget.yaml, network-policy.yaml]
images:
  # Push the image to your registry and name it here with newName.
  - name: nearwise
    newTag: 0.1.0
