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
          volumeMounts:
            - {name: tls, mountPath: /etc/nearwise/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: nearwise-tls}
