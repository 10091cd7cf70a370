apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: vac-receiver
spec:
  serviceName: vac-receiver
  # A second pod would have a store of its own, and traces would be split between the two.
  replicas: 1
  template:
    spec:
      containers:
        - name: vac-receiver
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 50Gi}}
