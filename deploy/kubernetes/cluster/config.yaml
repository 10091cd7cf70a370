# A replica has no disk that lasts, so vCons and dead letters stay in PostgreSQL until the webhook has them.
otlp:
  http: 0.0.0.0:4318
  grpc: 0.0.0.0:4317
  token: ${OTLP_TOKEN}
store:
  url: ${STORE_URL}
storage:
  enabled: false
webhook:
  endpoints:
    - url: ${WEBHOOK_URL}
      hmac_secret: ${WEBHOOK_SECRET}
  dead_letter_path: false
server:
  host: 0.0.0.0
vcon:
  signing: {private_key_path: /etc/signing/private.pem, certificate_path: /etc/signing/certificate.pem}
logging:
  format: json
