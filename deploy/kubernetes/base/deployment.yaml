apiVersion: apps/v1
kind: Deployment
metadata:
  name: nearwise
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: nearwise}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nearwise}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      # Service links would set NEARWISE_* variables of their own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: nearwise}
      containers:
        - name: nearwise
          image: nearwise
          args: [serve]
          env:
            - name: NEARWISE_STORE
              valueFrom:
                secretKeyRef: {name: nearwise, key: store}
            # A file follows changes to its secret, and a variable would not.
            - {name: NEARWISE_TOKEN_FILE, value: /etc/nearwise/tokens/tokens}
            # For a cluster whose mesh or network encrypts traffic. Otherwise deploy ../tls.
            - {name: NEARWISE_ALLOW_UNPROTECTED_NETWORK, value: "true"}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          # A new pod builds its index from the database first.
          startupProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          # A gRPC probe would queue behind a flood of calls, and get a busy pod killed.
          livenessProbe:
            httpGet: {path: /live, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Keeps serving until clients have heard that the pod is going.
            preStop:
              exec: {command: [sleep, "5"]}
          # See docs/operations.md for sizing.
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: indexes, mountPath: /var/cache/nearwise/indexes}
            - {name: tmp, mountPath: /tmp}
            - {name: tokens, mountPath: /etc/nearwise/tokens, readOnly: true}
      volumes:
        - {name: indexes, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: tokens
          secret: {secretName: nearwise-tokens}
