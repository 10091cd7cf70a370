apiVersion: v1
kind: Service
metadata:
  name: vac-receiver
spec:
  ports:
    - {name: otlp-grpc, port: 4317, targetPort: otlp-grpc, appProtocol: grpc}
    - {name: otlp-http, port: 4318, targetPort: otlp-http}
    - {name: metrics, port: 8000, targetPort: metrics}
