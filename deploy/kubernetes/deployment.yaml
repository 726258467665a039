apiVersion: apps/v1
kind: Deployment
metadata:
  name: sumeq
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    spec:
      terminationGracePeriodSeconds: 30 # a worker exits within SUMEQ_DRAIN and 2 s
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: sumeq}
      containers:
        - name: worker
          image: sumeq
          envFrom:
            - secretRef: {name: sumeq} # REDIS_URL, SUME_API_KEY, the two tokens, and any other setting
          env:
            - {name: SUMEQ_LISTEN, value: "0.0.0.0:8080"}
            - {name: SUMEQ_DRAIN, value: 25s}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 3 # /readyz gives Redis 2 s
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 640Mi} # a worker keeps itself under 512 MB
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
