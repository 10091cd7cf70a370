"""The durable buffer and outbox."""
