apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sumeq
spec:
  maxUnavailable: 1
  # No worker is ready while Redis is away, and that must not block the drain of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: sumeq}
