"""The standard workload through this product and through MLflow's OTLP endpoint. Run `python -m bench.load`."""

import argparse
import asyncio
import contextlib
import sqlite3
import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path

import aiohttp
import grpc

from bench import servers, workload
from bench.servers import Server

SPANS_IN_A_RUN = 10
LATENCY_RUNS = 300
PATIENCE_SECONDS = 600
_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"

Send = Callable[[bytes], Awaitable[object]]


@dataclass(frozen=True)
class Cost:
    spans_per_cpu_second: float
    spans_per_second: float
    megabytes: float
    acknowledgement_ms: float


@contextlib.asynccontextmanager
async def over_http(server: Server) -> AsyncIterator[Send]:
    headers = {"Content-Type": "application/x-protobuf", "x-mlflow-experiment-id": "0"}
    async with aiohttp.ClientSession(server.http, headers=headers, raise_for_status=True) as client:

        async def send(body: bytes) -> None:
            async with client.post("/v1/traces", data=memoryview(body)) as answer:
                await answer.read()

        yield send


@contextlib.asynccontextmanager
async def over_grpc(server: Server) -> AsyncIterator[Send]:
    async with grpc.aio.insecure_channel(server.grpc) as channel:
        export: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_EXPORT)
        yield export


async def measure(server: Server, send: Send, requests: list[bytes], runs: int, done: Callable[[], bool]) -> Cost:
    await server.settle()
    cpu, began, waits = server.cpu_seconds(), time.perf_counter(), []
    for body in requests:
        sent = time.perf_counter()
        await send(body)
        waits.append(time.perf_counter() - sent)
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not done():
            await asyncio.sleep(0.05)
    spans, seconds = runs * SPANS_IN_A_RUN, time.perf_counter() - began
    spent = server.cpu_seconds() - cpu
    return Cost(spans / spent, spans / seconds, server.peak_megabytes(), statistics.median(waits) * 1000)


async def product_cost(folder: Path, requests: list[bytes], runs: int, *, use_grpc: bool = False) -> Cost:
    async with (
        servers.webhook() as (url, delivered),
        servers.product(folder, url) as server,
        (over_grpc if use_grpc else over_http)(server) as send,
    ):
        return await measure(server, send, requests, runs, lambda: len(delivered) >= runs)


async def mlflow_cost(folder: Path, requests: list[bytes], runs: int) -> Cost:
    def stored() -> bool:
        with contextlib.closing(sqlite3.connect(folder / "mlflow.db")) as database:
            return bool(database.execute("select count(*) from spans").fetchone()[0] >= runs * SPANS_IN_A_RUN)

    async with servers.mlflow(folder) as server, over_http(server) as send:
        return await measure(server, send, requests, runs, stored)


def bare_commit_ms(folder: Path, requests: list[bytes]) -> float:
    waits = []
    with contextlib.closing(sqlite3.connect(folder / "bare.db", isolation_level=None)) as database:
        database.executescript("pragma journal_mode = wal; pragma synchronous = full; create table request (body)")
        for body in requests:
            began = time.perf_counter()
            database.execute("insert into request values (?)", (body,))
            waits.append(time.perf_counter() - began)
    return statistics.median(waits) * 1000


def compare(runs: int, rounds: int) -> None:
    requests = list(workload.requests(runs))
    contenders: dict[str, Callable[[Path, list[bytes], int], Coroutine[None, None, Cost]]] = {
        "vac-receiver, HTTP": product_cost,
        "vac-receiver, gRPC": partial(product_cost, use_grpc=True),
        "MLflow": mlflow_cost,
    }
    costs: dict[str, list[Cost]] = {name: [] for name in contenders}
    # In turn, so that a machine that slows down for a while slows each of them.
    for _ in range(rounds):
        for name, cost_of in contenders.items():
            with tempfile.TemporaryDirectory() as folder:
                costs[name].append(asyncio.run(cost_of(Path(folder), requests, runs)))
    medians = {
        name: Cost(*map(statistics.median, zip(*map(astuple, found), strict=True))) for name, found in costs.items()
    }
    print(f"{runs} runs, median of {rounds}".ljust(24), "spans/CPU-s  times MLflow  spans/s  peak MB")
    for name, cost in medians.items():
        ratio = cost.spans_per_cpu_second / medians["MLflow"].spans_per_cpu_second
        speed = f"{cost.spans_per_cpu_second:11.0f} {ratio:13.1f} {cost.spans_per_second:8.0f}"
        print(f"{name:24} {speed} {cost.megabytes:8.0f}")


def latency() -> None:
    requests = list(workload.requests(LATENCY_RUNS, batch=1))
    with tempfile.TemporaryDirectory() as folder:
        ours = asyncio.run(product_cost(Path(folder), requests, LATENCY_RUNS)).acknowledgement_ms
        bare = bare_commit_ms(Path(folder), requests)
    print(f"one span a request: median acknowledgement {ours:.1f} ms; bare SQLite commit {bare:.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    compare(options.runs, options.rounds)
    latency()
