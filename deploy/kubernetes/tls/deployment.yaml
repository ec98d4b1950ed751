apiVersion: apps/v1
kind: Deployment
metadata:
  name: nearwise
spec:
  template:
    spec:
      containers:
        - name: nearwise
          env:
            - {name: NEARWISE_ALLOW_UNPROTECTED_NETWORK, $patch: delete}
            - {name: NEARWISE_TLS_CERT, value: /etc/nearwise/tls/tls.crt}
            - {name: NEARWISE_TLS_KEY, value: /etc/nearwise/tls/tls.key}
          # Kubernetes' gRPC probes cannot speak TLS.
          startupProbe:
            grpc: null
            httpGet: {path: /ready, port: metrics}
          readinessProbe:
            grpc: null
            httpGet: {path: /ready, port: metrics}
          livenessProbe:
            grpc: null
            httpGet: {path: /live, port: metrics}
          volumeMounts:
            - {name: tls, mountPath: /etc/nearwise/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: nearwise-tls}
