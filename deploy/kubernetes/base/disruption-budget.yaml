apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nearwise
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: nearwise}
