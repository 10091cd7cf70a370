# OTLP stays on the pod's loopback. Only the probes and the metrics are reachable from outside.
otlp:
  token: ${OTLP_TOKEN}
store:
  url: sqlite:////data/vac-receiver.db
  max_mb: 2048
storage:
  path: /data/vcons
webhook:
  dead_letter_path: /data/dlq
server:
  host: 0.0.0.0
vcon:
  signing: {private_key_path: /etc/signing/private.pem, certificate_path: /etc/signing/certificate.pem}
logging:
  format: json
