otlp:
  http: 0.0.0.0:4318
  grpc: 0.0.0.0:4317
  token: ${OTLP_TOKEN}
store:
  url: sqlite:////data/vac-receiver.db
storage:
  path: /data/vcons
  filename_pattern: "{date}/{uuid}.vcon.json"
webhook:
  dead_letter_path: /data/dlq
server:
  host: 0.0.0.0
vcon:
  signing: {private_key_path: /etc/signing/private.pem, certificate_path: /etc/signing/certificate.pem}
logging:
  format: json
