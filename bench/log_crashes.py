"""Kills the service again and again under load, and checks that its log is whole and never forks.

    python -m bench.log_crashes sqlite --kills 50
    python -m bench.log_crashes cluster --kills 50

`cluster` is three replicas on PostgreSQL, with the vCons and the published log in S3. It starts both servers.
"""

import argparse
import asyncio
import contextlib
import importlib
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import aiohttp
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from archive.log import stored
from archive.log.entries import RecordEntry, log_size
from archive.log.notes import Checkpoint, LogKey
from archive.log.published import PublishedLog
from archive.log.tree import TILE_WIDTH, Tree
from archive.model import Filters
from bench.servers import PRODUCT, find_initdb
from bench.workload import marker, run_spans
from examples.demo import free_ports
from receiver.settings.archive_access import open_archive
from receiver.settings.keys import generate, read_note_file
from receiver.settings.schema import Settings
from sinks.blobs.opening import open_blob_store

_PATIENCE_SECONDS = 240
_SEND_PAUSE_SECONDS = 0.1
_RUNS_PER_REQUEST = 3


def _require(condition: object, failure: str) -> None:
    if not condition:
        raise SystemExit(f"FAILED: {failure}")


class _Replica:
    """One `serve` process, which keeps its ports over restarts."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        http_port, grpc_port, admin_port = free_ports(3)
        self._variables = {
            "VAC_OTLP__HTTP": f"127.0.0.1:{http_port}",
            "VAC_OTLP__GRPC": f"127.0.0.1:{grpc_port}",
            "VAC_SERVER__PORT": str(admin_port),
        }
        self.url = f"http://{self._variables['VAC_OTLP__HTTP']}/v1/traces"
        self.start()

    def start(self) -> None:
        self.has_acknowledged = False
        with (self._folder / "serve.log").open("ab") as log:
            self._process = subprocess.Popen(
                [PRODUCT, "serve"],
                cwd=self._folder,
                env=os.environ | self._variables,
                stderr=log,
                start_new_session=True,
            )

    def require_running(self) -> None:
        if self._process.poll() is not None:
            raise SystemExit(f"{(self._folder / 'serve.log').read_text()[-3000:]}\nFAILED: a replica has stopped")

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


class _Trial:
    """The load, the kills, and a monitor that keeps every checkpoint that it sees published."""

    def __init__(self, folder: Path, settings: Settings, replicas: list[_Replica], published: PublishedLog) -> None:
        self.runs = 0
        self.checkpoints: list[Checkpoint] = []
        self._settings = settings
        self._replicas = replicas
        self._published = published
        self._key = read_note_file(folder / "log.pub", LogKey.parse)
        self._is_sending = True

    async def run(self, kills: int, rng: random.Random) -> None:
        async with asyncio.TaskGroup() as tasks:
            monitor = tasks.create_task(self._monitor())
            sender = tasks.create_task(self._send())
            for _ in range(kills):
                await self._kill(rng.choice(self._replicas), rng.uniform(0.3, 2.5))
            self._is_sending = False
            await asyncio.wait_for(sender, _PATIENCE_SECONDS)
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while (logged := self.checkpoints[-1].size if self.checkpoints else 0) < self.runs:
                _require(time.monotonic() < deadline, f"only {logged} of {self.runs} runs are under a checkpoint")
                await asyncio.sleep(0.2)
            monitor.cancel()

    async def check(self) -> None:
        """Check the database's log against the runs, the published log and every checkpoint that was seen."""
        tree = Tree()
        logged: Counter[str] = Counter()
        async with open_archive(self._settings) as archive:
            size = await archive.database.transact(log_size, "read")
            # Reading a bundle fails if it has a hole.
            async for first, entries in stored.each_bundle(archive.database, 0, size):
                bundle = await self._published.read_bundle(first // TILE_WIDTH, size)
                _require(bundle == entries, f"the published entries from {first} are not the database's")
                for entry in entries:
                    tree.append(entry.encode())
                logged.update(entry.digest for entry in entries if isinstance(entry, RecordEntry))
            records = [record async for record in archive.catalog.each_record(Filters(all_versions=True))]
        _require(logged == Counter(record.sha256 for record in records), "the log and the catalog differ")
        markers = Counter((record.first_prompt or "").partition(" ")[0] for record in records)
        _require(markers == Counter(map(marker, range(self.runs))), "a run is missing, or is logged twice")
        for checkpoint in self.checkpoints:
            _require(tree.root(checkpoint.size) == checkpoint.root, f"the checkpoint of {checkpoint.size} is a fork")
        sizes = [checkpoint.size for checkpoint in self.checkpoints]
        _require(sizes == sorted(sizes), "the published checkpoint went back")

    async def _kill(self, replica: _Replica, after_seconds: float) -> None:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while not replica.has_acknowledged:
                replica.require_running()
                await asyncio.sleep(0.05)
        await asyncio.sleep(after_seconds)
        replica.require_running()
        replica.kill()
        replica.start()

    async def _send(self) -> None:
        """Send whole runs to the replicas in turn, and each request again until it is acknowledged."""
        headers = {"Content-Type": "application/x-protobuf"}
        replicas = itertools.cycle(self._replicas)
        async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(30)) as client:
            while self._is_sending:
                request = ExportTraceServiceRequest()
                spans = request.resource_spans.add().scope_spans.add().spans
                for run in range(self.runs, self.runs + _RUNS_PER_REQUEST):
                    spans.extend(run_spans(run, steps=2))
                while not await _post(client, next(replicas), request.SerializeToString()):
                    await asyncio.sleep(_SEND_PAUSE_SECONDS / len(self._replicas))
                self.runs += _RUNS_PER_REQUEST
                await asyncio.sleep(_SEND_PAUSE_SECONDS)

    async def _monitor(self) -> None:
        while True:
            checkpoint = await self._published.read_checkpoint(self._key)
            if checkpoint and checkpoint not in self.checkpoints[-1:]:
                self.checkpoints.append(checkpoint)
            await asyncio.sleep(0.05)


async def _post(client: aiohttp.ClientSession, replica: _Replica, body: bytes) -> bool:
    with contextlib.suppress(aiohttp.ClientError, TimeoutError):
        async with client.post(replica.url, data=body) as response:
            replica.has_acknowledged |= response.ok
            return response.ok
    return False


@contextlib.contextmanager
def _cluster(folder: Path) -> Iterator[tuple[str, str]]:
    """Start PostgreSQL and S3 as the tests do. Yield the database's URL and the bucket's."""
    databases, buckets, serving = (
        importlib.import_module(f"tests.{name}") for name in ("store.databases", "sinks.buckets", "receiver.serving")
    )
    initdb = find_initdb()
    if not initdb or not shutil.which("weed"):
        raise SystemExit("`cluster` needs PostgreSQL's server and SeaweedFS's `weed`")
    with contextlib.ExitStack() as stack:
        postgres = databases.PostgresServer(initdb.parent)
        stack.callback(postgres.remove)
        (folder / "s3").mkdir()
        s3 = buckets.S3Server(folder / "s3")
        stack.callback(s3.stop)
        serving.wait_until(s3.is_ready)
        os.environ.update(s3.environment)
        yield postgres.new_database(), f"s3://{s3.new_bucket()}"


async def _run_trial(folder: Path, store_url: str, place: str, replica_count: int, kills: int, seed: int) -> str:
    generate(folder, "ES256", "benchmark")
    config: dict[str, Any] = {
        "store": {"url": store_url},
        "storage": {"path": f"{place}/vcons"},
        "assembly": {"grace_seconds": 0.2},
        "vcon": {"signing": {"private_key_path": "private.pem", "certificate_path": "certificate.pem"}},
        "archive": {"log": {"key_path": "log.key", "checkpoint_seconds": 0.1, "publish_to": f"{place}/log"}},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    async with contextlib.AsyncExitStack() as stack:
        blobs = await stack.enter_async_context(contextlib.aclosing(open_blob_store(f"{place}/log")))
        replicas = [_Replica(folder) for _ in range(replica_count)]
        for replica in replicas:
            stack.callback(replica.kill)
        trial = _Trial(folder, Settings.model_validate(config), replicas, PublishedLog(blobs))
        await trial.run(kills, random.Random(seed))
        await trial.check()
    audit = [PRODUCT, "audit", "--log-key", "log.pub", "--key", "certificate.pem"]
    _require(subprocess.run(audit, cwd=folder).returncode == 0, "the archive does not pass its audit")
    return f"{trial.runs} runs, each logged once; {len(trial.checkpoints)} checkpoints, all consistent"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("deployment", choices=["sqlite", "cluster"])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    # Whatever the shell has set must not point the trial at a real store or bucket.
    for name in [name for name in os.environ if name.startswith(("AWS_", "VAC_"))]:
        del os.environ[name]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vac-log-crashes-")))
        if options.deployment == "cluster":
            store_url, place = stack.enter_context(_cluster(folder))
            replica_count = 3
        else:
            store_url, place = f"sqlite:///{folder}/store.db", str(folder)
            replica_count = 1
        result = asyncio.run(_run_trial(folder, store_url, place, replica_count, options.kills, options.seed))
    print(f"{options.deployment}, killed {options.kills} times: {result}")


if __name__ == "__main__":
    main()
