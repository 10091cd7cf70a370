"""What one sender's flood costs the receiver, and how long another sender then waits.

    python -m bench.overload [--program PATH] [CASE...]

Each case gets a new receiver on loopback, with two tokens, 1,024 open files, and a cap on memory and time.
"""

import argparse
import asyncio
import contextlib
import gzip
import json
import resource
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiohttp
import grpc
import psutil
import zstandard

from bench import floods
from bench.servers import PRODUCT, ServerProcess, running
from bench.workload import run_spans
from examples.demo import free_ports

MB = 1 << 20
MAX_MEGABYTES = 4000
MAX_SECONDS = 60
STALL_SECONDS = 4
"""For how long a case that stalls is watched."""
OPEN_FILES = 1024
PROBES = ("http", "grpc", "healthz")
FLOOD_TOKEN = "flood"
OTHER_TOKEN = "other"


@dataclass
class Trial:
    """One receiver, and what has been seen of it."""

    session: aiohttp.ClientSession
    http_port: int
    grpc_port: int
    admin_port: int
    answers: Counter[int | str] = field(default_factory=Counter)
    longest_wait: dict[str, float] = field(default_factory=dict)
    failures: Counter[str] = field(default_factory=Counter)
    megabytes: float = 0

    async def post(self, body: bytes, token: str, **headers: str) -> int:
        headers = {"Content-Type": "application/x-protobuf", "Authorization": f"Bearer {token}"} | headers
        url = f"http://127.0.0.1:{self.http_port}/v1/traces"
        async with self.session.post(url, data=body, headers=headers) as response:
            return response.status

    async def flood(self, bodies: list[bytes], encoding: str = "gzip", media_type: str = "x-protobuf") -> None:
        headers = {"Content-Encoding": encoding, "Content-Type": f"application/{media_type}"}
        posts = [self.post(body, FLOOD_TOKEN, **headers) for body in bodies]
        for answer in await asyncio.gather(*posts, return_exceptions=True):
            self.answers[answer if isinstance(answer, int) else "no answer"] += 1

    async def probe(self, name: str, succeeds: Callable[[], Awaitable[bool]]) -> None:
        """Make the same call over and over, and keep its longest wait and its failures."""
        while True:
            began = time.monotonic()
            try:
                self.failures[name] += not await succeeds()
            except (aiohttp.ClientError, grpc.RpcError):
                self.failures[name] += 1
            finally:
                self.longest_wait[name] = max(self.longest_wait.get(name, 0), time.monotonic() - began)
            await asyncio.sleep(0.2)


Case = Callable[[Trial], Awaitable[None]]


def posting(make_body: Callable[[], bytes], copies: int = 1, media_type: str = "x-protobuf") -> Case:
    async def case(trial: Trial) -> None:
        body = await asyncio.to_thread(lambda: gzip.compress(make_body(), 1))
        await trial.flood([body] * copies, media_type=media_type)

    return case


def one_span(make_fields: Callable[[], bytes]) -> Case:
    return posting(lambda: floods.request([floods.bare_span(1) + make_fields()]))


def many_traces(count: int, resource_size: int = 0, copies: int = 1) -> Case:
    resource_bytes = floods.resource_of(resource_size)
    return posting(lambda: floods.request([floods.bare_span(n) for n in range(count)], resource_bytes), copies)


async def zstd_bombs(trial: Trial) -> None:
    await trial.flood([zstandard.compress(bytes(100 * MB))] * 200, "zstd")


async def unfinished_messages(trial: Trial) -> None:
    calls = [floods.unfinished_grpc_call(trial.grpc_port, FLOOD_TOKEN, 60 * MB) for _ in range(24)]
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*calls), 2 * STALL_SECONDS)


async def calls_with_only_headers(trial: Trial) -> None:
    async with grpc.aio.insecure_channel(f"127.0.0.1:{trial.grpc_port}") as channel:
        export: Any = channel.stream_unary(floods.TRACE_EXPORT)
        calls = [export(metadata=[("authorization", f"Bearer {FLOOD_TOKEN}")]) for _ in range(200)]
        await asyncio.sleep(2 * STALL_SECONDS)
        for call in calls:
            call.cancel()


def holding(connections: int, make_data: Callable[[], bytes]) -> Case:
    async def case(trial: Trial) -> None:
        data = make_data()
        with contextlib.ExitStack() as stack:
            for _ in range(connections):
                _, writer = await asyncio.open_connection("127.0.0.1", trial.http_port)
                stack.callback(writer.close)
                writer.write(data)
            await asyncio.sleep(STALL_SECONDS)

    return case


CASES: dict[str, Case] = {
    "links": one_span(lambda: floods.EMPTY_LINK * 32_000_000),
    "events": one_span(lambda: floods.EMPTY_EVENT * 32_000_000),
    "attributes": one_span(lambda: floods.EMPTY_ATTRIBUTE * 32_000_000),
    "array": one_span(lambda: floods.array_attribute(32_000_000)),
    "resources": posting(lambda: floods.field(1, b"") * 32_000_000),
    "json": posting(lambda: floods.json_request(b'"links":[%s{}]' % (b"{}," * 21_000_000)), media_type="json"),
    "most-values": posting(lambda: floods.request([floods.bare_span(1) + floods.EMPTY_LINK * 249_000] * 8)),
    "repeated-resource": many_traces(2000, resource_size=120_000, copies=5),
    "unfinished-grpc": unfinished_messages,
    "zstd-bombs": zstd_bombs,
    "many-traces": many_traces(150_000),
    "grpc-headers": calls_with_only_headers,
    "stalled-uploads": holding(4, lambda: floods.http_head(64 * MB, FLOOD_TOKEN) + bytes(64 * MB - 1)),
    "idle-connections": holding(1100, lambda: floods.http_head(0, "wrong")),
}


async def watch_memory(trial: Trial, server: ServerProcess) -> None:
    """Keep the peak up to date, and return once it passes the cap."""
    while trial.megabytes < MAX_MEGABYTES:
        # A worker may end while it is being measured.
        with contextlib.suppress(psutil.Error, OSError):
            trial.megabytes = max(trial.megabytes, server.peak_megabytes())
        await asyncio.sleep(0.2)


async def run_beside_another_sender(case: Case, trial: Trial, server: ServerProcess) -> bool:
    """Run the case while another sender exports and /healthz is probed. Return whether it ended within the caps."""
    body = floods.request([span.SerializeToString() for span in run_spans(1)])
    channel = grpc.aio.insecure_channel(f"127.0.0.1:{trial.grpc_port}")
    export: Any = channel.unary_unary(floods.TRACE_EXPORT)

    async def over_http() -> bool:
        return await trial.post(body, OTHER_TOKEN) == 200

    async def over_grpc() -> bool:
        await export(body, metadata=[("authorization", f"Bearer {OTHER_TOKEN}")])
        return True

    async def healthz() -> bool:
        async with trial.session.get(f"http://127.0.0.1:{trial.admin_port}/healthz") as response:
            return response.ok

    probes = zip(PROBES, (over_http, over_grpc, healthz), strict=True)
    probing = [asyncio.create_task(trial.probe(name, call)) for name, call in probes]
    flood = asyncio.ensure_future(case(trial))
    memory = asyncio.create_task(watch_memory(trial, server))
    done, _ = await asyncio.wait([flood, memory], timeout=MAX_SECONDS, return_when=asyncio.FIRST_COMPLETED)
    if flood in done:
        flood.result()
        # What was accepted goes on to assembly.
        await asyncio.wait([memory], timeout=2)
    tasks = [*probing, flood, memory]
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    await channel.close()
    return flood in done and trial.megabytes < MAX_MEGABYTES


async def measure(program: str, name: str, folder: Path) -> str:
    """Run one case against a new receiver, and return its row of the table."""
    http_port, grpc_port, admin_port = free_ports(3)
    tokens = {"flood": FLOOD_TOKEN, "other": OTHER_TOKEN}
    settings = {
        "otlp": {"http": f"127.0.0.1:{http_port}", "grpc": f"127.0.0.1:{grpc_port}", "token": tokens},
        "server": {"port": admin_port},
        "store": {"max_mb": 256},
        "assembly": {"grace_seconds": 0.2},
    }
    (folder / "config.yaml").write_text(json.dumps(settings))
    command = ["prlimit", f"--nofile={OPEN_FILES}", program, "serve"]
    # Each probe opens a new connection, as a sender that has just started does.
    connector = aiohttp.TCPConnector(limit=0, force_close=True)
    async with (
        running(command, folder, f"http://127.0.0.1:{admin_port}/readyz") as process,
        aiohttp.ClientSession(connector=connector) as session,
    ):
        trial = Trial(session, http_port, grpc_port, admin_port)
        server = ServerProcess(process, f"http://127.0.0.1:{http_port}")
        within_caps = await run_beside_another_sender(CASES[name], trial, server)
        cpu_seconds = server.cpu_seconds()
    store_bytes = sum(path.stat().st_size for path in folder.glob("vac-receiver.db*"))
    answers = ", ".join(f"{count} × {answer}" for answer, count in trial.answers.items())
    waits = [f"{trial.longest_wait[probe]:.1f} s, {trial.failures[probe]} failed" for probe in PROBES]
    figures = [f"{trial.megabytes:.0f}", f"{store_bytes / MB:.0f}", f"{cpu_seconds:.1f}"]
    return " | ".join(["", name, answers if within_caps else "stopped at a cap", *figures, *waits, ""]).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--program", default=PRODUCT, help="The vac-receiver to measure.")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"All by default: {', '.join(CASES)}.")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - CASES.keys():
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(4 * OPEN_FILES, most_files), most_files))
    print("| Case | Answers | Peak MB | Store MB | CPU s | Other's HTTP | Other's gRPC | /healthz |")
    print("|---" * 8 + "|")
    for name in arguments.cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            print(asyncio.run(measure(arguments.program, name, Path(folder))), flush=True)


if __name__ == "__main__":
    main()
