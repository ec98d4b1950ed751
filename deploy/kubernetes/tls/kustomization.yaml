# Serves TLS from the secret nearwise-tls.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches:
  - path: deployment.yaml
  - target: {kind: Service, name: nearwise-proxied}
    patch: '[{"op": "replace", "path": "/spec/ports/0/appProtocol", "value": "https"}]'
