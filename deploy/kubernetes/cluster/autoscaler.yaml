apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: vac-receiver
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: vac-receiver}
  minReplicas: 2
  # Each replica opens its own connections, so check the database's max_connections before raising this.
  maxReplicas: 6
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80}
