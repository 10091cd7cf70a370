"""The service's limits and intervals that are not settings. docs/limits.md explains them."""

from dataclasses import dataclass

from receiver.settings.schema import Settings
from store.model import BufferPolicy

MB = 1 << 20


@dataclass(frozen=True, slots=True)
class Limits:
    """The fixed limits and intervals of one service. Tests pass smaller ones."""

    in_flight_bytes: int = 256 * MB
    """The total size of the requests in memory. It is raised to four times `otlp.max_request_mb`."""
    request_items: int = 200_000
    request_values: int = 2_000_000
    item_values: int = 250_000
    """Attributes, events, links and elements of arrays and maps. Two bytes can encode one, and decode to hundreds."""
    repeated_bytes: int = 64 * MB
    """The resources and scopes of one request, counted once for each trace that they are stored with."""
    slice_traces: int = 1000
    slice_bytes: int = 4 * MB
    """A larger request is committed in slices of this size, and other senders get their turn between them."""
    grpc_reads: int = 4
    grpc_read_seconds: float = 1
    """So many gRPC messages are read at once. After this long, a read must make way for the next."""
    grpc_idle_seconds: int = 30
    sockets: int = 20_000
    """The connections of all ports take shares of this, or of the limit on open files if that is lower."""
    header_bytes: int = 64 << 10
    header_seconds: float = 10
    body_seconds: float = 60
    keep_alive_seconds: int = 620
    """Far above the 5 seconds between an exporter's flushes, and above the idle time of common load balancers."""

    unit_bytes: int = 256 * MB
    vcon_bytes: int = 990_000_000
    """Neither database holds a value of a gigabyte."""
    workers: int = 2
    extra_worker_seconds: float = 10
    """A further worker starts when those that run have had work for this long without a pause."""
    slow_batch_seconds: float = 2
    """It also starts when one batch has taken this long, so that a large unit holds up no other."""
    worker_idle_seconds: float = 30
    """A worker stops when it has had no work for this long."""
    assembly_attempts: int = 3
    assembly_seconds: float = 600
    remembered_days: float = 90

    batch_count: int = 128
    batch_bytes: int = 4 * MB
    """Units and deliveries are claimed this many at a time, or up to this size. A larger one goes alone."""
    connections: int = 8
    """The most deliveries to one sink that run at once."""
    stall_seconds: float = 2
    """When the store is full, a sink that has not answered for this long counts as failing."""

    lease_seconds: float = 15
    poll_seconds: float = 5
    """How often to poll for work that another process left, such as `replay` or a replica that died."""
    sweep_seconds: float = 60
    retry_seconds: float = 1
    """The pause between attempts to reach the store, or to find room in a full one."""
    drain_seconds: float = 3
    """At shutdown, the time that requests under way get to finish. Deliveries then get the same."""
    shutdown_seconds: float = 9

    def buffer_policy(self, settings: Settings) -> BufferPolicy:
        """Combine these limits with the `assembly` settings into the policy of the store's buffer."""
        assembly = settings.assembly
        return BufferPolicy(
            grace=assembly.grace_seconds,
            idle=assembly.idle_seconds,
            conversation_idle=assembly.conversation_idle_seconds,
            retention=assembly.retention_hours * 3600,
            remembered=self.remembered_days * 86400,
            lease=self.lease_seconds,
            unit_bytes=self.unit_bytes,
            attempts=self.assembly_attempts,
        )
