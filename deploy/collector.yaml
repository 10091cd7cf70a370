# An OpenTelemetry Collector (0.144 or later; contrib, for file_storage) that feeds your backend and vac-receiver.
# It needs BACKEND_ENDPOINT, VAC_RECEIVER_ENDPOINT and OTLP_TOKEN, and /var/lib/otelcol on a volume that lasts.
receivers:
  otlp:
    protocols:
      # Prompts outgrow the defaults of 4 and 20 MiB.
      grpc: {endpoint: "${env:LISTEN_HOST:-127.0.0.1}:4317", max_recv_msg_size_mib: 64}
      http: {endpoint: "${env:LISTEN_HOST:-127.0.0.1}:4318", max_request_body_size: 67108864}

extensions:
  file_storage:
    directory: /var/lib/otelcol/vac-receiver
    create_directory: true
    fsync: true
    compaction: {on_rebound: true, directory: /var/lib/otelcol/vac-receiver}

processors:
  batch: {}
  probabilistic_sampler: {sampling_percentage: 100}

exporters:
  otlp_grpc/backend:
    endpoint: ${env:BACKEND_ENDPOINT}
  otlp_http/vac:
    endpoint: ${env:VAC_RECEIVER_ENDPOINT}
    headers: {Authorization: "Bearer ${env:OTLP_TOKEN}"}
    timeout: 30s
    # Zero means that it never gives up.
    retry_on_failure: {enabled: true, max_elapsed_time: 0s}
    sending_queue:
      enabled: true
      storage: file_storage
      queue_size: 100000
      # One at a time, so that a backlog never delivers a root span ahead of its children.
      num_consumers: 1
      block_on_overflow: true

service:
  extensions: [file_storage]
  pipelines:
    # Sample and filter only here.
    traces/backend: {receivers: [otlp], processors: [probabilistic_sampler, batch], exporters: [otlp_grpc/backend]}
    logs/backend: {receivers: [otlp], processors: [batch], exporters: [otlp_grpc/backend]}
    # No processors: a sampler would drop evidence, and `batch` would acknowledge it before it is on disk.
    traces/vac: {receivers: [otlp], exporters: [otlp_http/vac]}
    logs/vac: {receivers: [otlp], exporters: [otlp_http/vac]}
