apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nearwise
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: nearwise}
  policyTypes: [Ingress]
  ingress:
    # Calls from this namespace and from those that you label, such as a gateway's. Scrapes from any.
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {nearwise-client: "true"}
      ports: [{port: grpc}]
    - from: [{namespaceSelector: {}}]
      ports: [{port: metrics}]
