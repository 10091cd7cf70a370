apiVersion: apps/v1
kind: Deployment
metadata:
  name: vac-receiver
spec:
  # No `replicas`: the autoscaler owns that number.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: vac-receiver}}
      containers:
        - name: vac-receiver
          env:
            - name: STORE_URL
              valueFrom: {secretKeyRef: {name: vac-receiver-store, key: url}}
            - name: WEBHOOK_URL
              valueFrom: {secretKeyRef: {name: vac-receiver-webhook, key: url}}
            - name: WEBHOOK_SECRET
              valueFrom: {secretKeyRef: {name: vac-receiver-webhook, key: secret}}
