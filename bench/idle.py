"""CPU when idle with many traces open, and the cores in use under a backlog. Run `python -m bench.idle`."""

import argparse
import asyncio
import os
import random
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from bench import servers, workload
from bench.load import PATIENCE_SECONDS, over_http

BATCH = 1000


def rootless_requests(traces: int) -> Iterator[bytes]:
    """One tool run of each trace, which then stays open."""
    span = workload.run_spans(0)[1]
    for first in range(0, traces, BATCH):
        request = ExportTraceServiceRequest()
        spans = request.resource_spans.add().scope_spans.add().spans
        for number in range(first, min(first + BATCH, traces)):
            span.trace_id = random.Random(number).randbytes(16)
            spans.append(span)
        yield request.SerializeToString()


async def idle(folder: Path, traces: int, seconds: float) -> None:
    async with servers.webhook() as (url, _), servers.product(folder, url) as server, over_http(server) as send:
        for body in rootless_requests(traces):
            await send(body)
        await server.settle()
        before = server.cpu_seconds()
        await asyncio.sleep(seconds)
        spent = server.cpu_seconds() - before
        print(
            f"idle with {traces} traces open: {spent:.2f} CPU-seconds in {seconds:g} s, "
            f"{spent / seconds:.2%} of a core; peak {server.peak_megabytes():.0f} MB"
        )


async def backlog(folder: Path, runs: int) -> None:
    """Roots are held back until everything else is stored, so that all the runs fall due together."""
    requests = list(workload.requests(runs, batch=runs // 4, concurrent=runs))
    async with (
        servers.webhook() as (url, delivered),
        servers.product(folder, url) as server,
        over_http(server) as send,
        asyncio.timeout(PATIENCE_SECONDS),
    ):
        for body in requests:
            await send(body)
        before, began = server.cpu_seconds(), time.perf_counter()
        while len(delivered) < runs:
            await asyncio.sleep(0.05)
        cores = (server.cpu_seconds() - before) / (time.perf_counter() - began)
        print(f"a backlog of {runs} runs: {cores:.2f} cores in use, of {os.cpu_count()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--runs", type=int, default=4000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as another:
        asyncio.run(idle(Path(one), options.traces, options.seconds))
        asyncio.run(backlog(Path(another), options.runs))
