"""The ways in: OTLP endpoints and the transcript watcher."""
