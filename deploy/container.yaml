# The image's settings. Override single ones with VAC_* variables, or mount your own file over this one.
otlp:
  http: 0.0.0.0:4318
  grpc: 0.0.0.0:4317
  token: ${OTLP_TOKEN:-}
server:
  host: 0.0.0.0
logging:
  format: json
