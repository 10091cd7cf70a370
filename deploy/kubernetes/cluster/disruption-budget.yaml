apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: vac-receiver
spec:
  maxUnavailable: 1
  # While the database is away no replica is ready, and that must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: vac-receiver}
