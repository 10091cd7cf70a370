"""The servers that the benchmark measures, each a real process on loopback, and what they cost."""

import asyncio
import contextlib
import importlib
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
import psutil
from aiohttp import web

from examples.demo import free_ports

PRODUCT = str(Path(sys.executable).with_name("vac-receiver"))
MLFLOW = str(Path(sys.prefix, "mlflow", "bin", "mlflow"))
START_SECONDS = 120


@dataclass(frozen=True)
class ServerProcess:
    """A running server, measured together with its child processes."""

    process: psutil.Process
    http: str
    grpc: str = ""

    def _process_tree(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def cpu_seconds(self) -> float:
        while True:
            # A child that ends meanwhile moves its time to its parent, so the sum starts again.
            with contextlib.suppress(psutil.NoSuchProcess):
                return sum(sum(process.cpu_times()[:4]) for process in self._process_tree())
            if not self.process.is_running():
                raise SystemExit("the server has ended")

    def peak_megabytes(self) -> float:
        """Sum each running process's own peak, which counts shared pages more than once."""
        return self._megabytes("VmHWM")

    def megabytes(self) -> float:
        """Sum what each process has resident."""
        return self._megabytes("VmRSS")

    def _megabytes(self, field: str) -> float:
        kilobytes = 0
        for process in self._process_tree():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
                kilobytes += sum(int(line.split()[1]) for line in status if line.startswith(field))
        return kilobytes / 1024

    async def wait_until_idle(self) -> None:
        """Wait until the server uses less than a tenth of a core."""
        before = -1.0
        while (now := self.cpu_seconds()) - before > 0.1:
            before = now
            await asyncio.sleep(1)


@contextlib.asynccontextmanager
async def running(command: list[str], folder: Path, ready_url: str, **settings: str) -> AsyncIterator[psutil.Process]:
    environment = {"PATH": f"{Path(command[0]).parent}:{os.environ['PATH']}", "HOME": str(folder), **settings}
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True)
    try:
        async with aiohttp.ClientSession() as client, asyncio.timeout(START_SECONDS):
            while not await _is_ready(client, ready_url):
                if process.poll() is not None:
                    raise SystemExit(f"{command[0]} did not start:\n{(folder / 'log').read_text()}")
                await asyncio.sleep(0.1)
        yield psutil.Process(process.pid)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


async def _is_ready(client: aiohttp.ClientSession, url: str) -> bool:
    with contextlib.suppress(aiohttp.ClientError):
        async with client.get(url) as response:
            return response.ok
    return False


@contextlib.asynccontextmanager
async def product(
    folder: Path, webhook_url: str, *, algorithm: str = "RS256", **sections: dict[str, Any]
) -> AsyncIterator[ServerProcess]:
    """Run `vac-receiver serve`, signing each vCon and delivering it to a webhook."""
    subprocess.run([PRODUCT, "keygen", "--out", folder, "--algorithm", algorithm], check=True, capture_output=True)
    http, grpc, admin = (f"127.0.0.1:{port}" for port in free_ports(3))
    settings = {
        "otlp": {"http": http, "grpc": grpc},
        "server": {"port": int(admin.partition(":")[2])},
        "assembly": {"grace_seconds": 0.2},
        "vcon": {"signing": {"private_key_path": "private.pem", "certificate_path": "certificate.pem"}},
        "storage": {"enabled": False},
        "webhook": {"endpoints": [{"url": webhook_url}]},
    }
    (folder / "config.yaml").write_text(json.dumps(settings | sections))
    async with running([PRODUCT, "serve"], folder, f"http://{admin}/readyz") as process:
        yield ServerProcess(process, f"http://{http}", grpc)


@contextlib.asynccontextmanager
async def mlflow(folder: Path) -> AsyncIterator[ServerProcess]:
    """Run MLflow on SQLite with one worker. Its usage reports and background jobs are off, as they would cost it."""
    [port] = free_ports(1)
    command = [MLFLOW, "server", "--backend-store-uri=sqlite:///mlflow.db", "--workers=1", f"--port={port}"]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    async with running(command, folder, f"http://127.0.0.1:{port}/health", **quiet) as process:
        yield ServerProcess(process, f"http://127.0.0.1:{port}")


def find_initdb() -> Path | None:
    """Return PostgreSQL's `initdb`, if its server is installed."""
    found = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))
    return Path(found).resolve() if found else None


@contextlib.asynccontextmanager
async def postgres() -> AsyncIterator[tuple[str, ServerProcess]]:
    """Run PostgreSQL with its default settings. Yield an empty database's URL, and the server."""
    import asyncpg

    initdb = find_initdb()
    assert initdb
    server = importlib.import_module("tests.store.databases").PostgresServer(initdb.parent, fsync="on")
    try:
        url = server.new_database()
        connection = await asyncpg.connect(url)
        postmaster = psutil.Process(connection.get_server_pid()).parent()
        await connection.close()
        assert postmaster
        yield url, ServerProcess(postmaster, http="")
    finally:
        server.remove()


@contextlib.asynccontextmanager
async def webhook() -> AsyncIterator[tuple[str, set[str]]]:
    """Run a webhook. Yield its URL and the set of uuids that it has received."""
    uuids: set[str] = set()

    async def receive(request: web.BaseRequest) -> web.Response:
        await request.content.read()
        uuids.add(request.headers["Idempotency-Key"])
        return web.Response()

    [port] = free_ports(1)
    runner = web.ServerRunner(web.Server(receive, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    try:
        yield f"http://127.0.0.1:{port}/", uuids
    finally:
        await runner.cleanup()
