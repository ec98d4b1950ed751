# A gRPC connection carries many calls, so one cluster IP would pin each client to one pod.
# This name resolves to every ready pod: dial dns:///nearwise:50051 with the round_robin policy.
apiVersion: v1
kind: Service
metadata:
  name: nearwise
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: nearwise}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: grpc}
    - {name: metrics, port: 9464, targetPort: metrics}
---
# For a mesh or gateway that balances each call itself.
apiVersion: v1
kind: Service
metadata:
  name: nearwise-proxied
spec:
  selector: {app.kubernetes.io/name: nearwise}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: kubernetes.io/h2c}
