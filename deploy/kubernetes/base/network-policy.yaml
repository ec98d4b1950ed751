apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nearwise
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: nearwise}
  policyTypes: [Ingress]
  ingress:
    # Calls from this namespace, and scrapes from any.
    - from: [{podSelector: {}}]
      ports: [{port: grpc}]
    - from: [{namespaceSelector: {}}]
      ports: [{port: metrics}]
