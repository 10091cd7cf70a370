"""In each fault, what was acknowledged arrives, the service recovers by itself, and the metrics say what happened."""

import asyncio
import contextlib
import sqlite3
import sys
import time
from pathlib import Path

import grpc
import psutil
import pytest
from structlog.testing import capture_logs

from bench.workload import run_spans
from mapping.record.options import RecordOptions
from receiver.pipeline.assembly import worker_process as workers
from receiver.pipeline.assembly.protocol import WorkerConfig
from receiver.pipeline.replay import replay_all
from tests.receiver.batches import traces
from tests.receiver.harness import GRACE, until
from tests.receiver.recorded import ids_of, span_ids

FAULTY = (sys.executable, "-P", str(Path(__file__).with_name("faulty_worker.py")))


def worker_processes():
    running = []
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.NoSuchProcess):
            if child.cmdline()[1:] == list(workers.COMMAND[1:]):
                running.append(child)
    return running


@pytest.mark.parametrize(
    ("fault", "reason", "error"),
    [
        ("raises", "raised", "KeyError in <lambda>"),
        ("crashes", "worker_died", "signal 9"),
        ("hangs", "worker_died", "no answer"),
    ],
)
async def test_a_trace_that_breaks_the_mapper_is_parked_alone_and_replayed(start, monkeypatch, fault, reason, error):
    faulty_spans = run_spans(0)
    with monkeypatch.context() as faulty, capture_logs() as lines:
        faulty.setattr(workers, "COMMAND", FAULTY)
        service = await start(limits={"assembly_seconds": 1 if fault == "hangs" else 60})
        await service.send(*faulty_spans, service=fault)
        await service.send(*run_spans(1), *run_spans(2))
        await service.vcons(2, after=GRACE)
        await service.reaches("vac_parked_units", 1)
    [line] = [line for line in lines if "parked" in line["event"]]
    assert (line["unit"], error in line["error"]) == (faulty_spans[0].trace_id.hex(), True)
    assert "what the user said" not in str(lines)
    assert service.count("vac_assembly_failures_total", reason=reason) > 0

    await service.stop()
    results = await replay_all(service.settings, [line["unit"]])
    assert [(result.outcome.split()[0], result.failed) for result in results] == [
        ("assembled", False),
        ("delivered", False),
    ]
    assert span_ids(service.received[2]) == ids_of(faulty_spans)


@pytest.mark.parametrize("reason", ["extra_worker_seconds", "slow_batch_seconds"])
async def test_a_unit_that_takes_long_delays_no_acknowledgement_and_no_other_unit(start, monkeypatch, reason):
    monkeypatch.setattr(workers, "COMMAND", FAULTY)
    service = await start(limits={"workers": 2, "extra_worker_seconds": 600, "slow_batch_seconds": 600, reason: 0.1})
    await service.send(*run_spans(0), service="hangs")
    service.clock.advance(GRACE)
    with contextlib.closing(sqlite3.connect(service.folder / "store.db")) as store:
        await until(lambda: store.execute("SELECT 1 FROM units WHERE lease IS NOT NULL").fetchall())
        await service.send(*run_spans(1))
        await service.vcons(after=GRACE)
        await service.stop()
        assert store.execute("SELECT max(attempts), count(lease) FROM units").fetchall() == [(0, 0)]
    assert worker_processes() == []


async def test_a_killed_worker_is_replaced(start):
    service = await start()
    for run in range(2):
        await service.send(*run_spans(run))
        await service.vcons(run + 1, after=GRACE)
        assert service.count("vac_worker_restarts_total") == run
        [worker] = worker_processes()
        worker.kill()
        await service.reaches("vac_worker_restarts_total", run + 1)


async def test_a_worker_runs_only_while_there_is_work(start):
    service = await start(limits={"worker_idle_seconds": 0.1})
    for run in range(2):
        await service.send(*run_spans(run))
        await service.vcons(run + 1, after=GRACE)
        await until(lambda: not worker_processes())
    assert service.count("vac_worker_restarts_total") == 0


async def test_health_tells_whether_a_worker_can_start_before_there_is_any_work(start, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(workers, "COMMAND", (sys.executable, "-c", "raise SystemExit(1)"))
        service = await start()
        await service.reaches("vac_healthy", 0)
    await service.reaches("vac_healthy", 1)
    await until(lambda: not worker_processes())


async def test_workers_that_cannot_start_fail_health_and_park_nothing(start, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(workers, "COMMAND", (sys.executable, "-c", "raise SystemExit(1)"))
        service = await start()
        await service.send(*run_spans(1))
        service.clock.advance(GRACE)
        await service.reaches("vac_healthy", 0)
    await service.vcons()
    assert (service.count("vac_healthy"), service.count("vac_assembly_failures_total")) == (1, 0)


async def test_a_locked_store(start):
    service = await start()
    late, *spans = run_spans(1)
    await service.send(*spans)
    with contextlib.closing(
        sqlite3.connect(service.folder / "store.db", isolation_level=None, check_same_thread=False)
    ) as other_writer:
        await asyncio.to_thread(other_writer.execute, "BEGIN IMMEDIATE")
        response = await service.post(traces(late))
        assert (response.status, response.headers["Retry-After"]) == (503, "1")
        with pytest.raises(grpc.aio.AioRpcError) as refusal:
            await service.export(traces(late))
        assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE
        assert ((await service.get("/readyz"))[0], (await service.get("/healthz"))[0]) == (503, 200)
        assert (service.count("vac_store_up"), service.count("vac_store_errors_total") > 1) == (0, True)
        service.clock.advance(60)
    await service.reaches("vac_store_up", 1)
    # The trace's deadline passed in the outage, and its exporter still gets the time to resend.
    service.clock.advance(GRACE - 1)
    await service.send(late)
    assert [span_ids(vcon) for vcon in await service.vcons(after=GRACE)] == [ids_of([late, *spans])]


@pytest.mark.parametrize("transport", ["http", "grpc"])
async def test_the_real_exporters_retry_a_refusal_and_lose_nothing(start, transport):
    service = await start()
    with contextlib.closing(
        sqlite3.connect(service.folder / "store.db", isolation_level=None, check_same_thread=False)
    ) as other_writer:
        await asyncio.to_thread(other_writer.execute, "BEGIN IMMEDIATE")
        agent = asyncio.create_task(service.run_agent(transport, "Still there?"))
        await until(lambda: service.count("vac_requests_refused_total"))
    await agent
    [vcon] = await service.vcons(after=GRACE)
    assert vcon["dialog"][0]["body"] == "Still there?"


async def test_an_unwritable_store(start, postgres):
    url = postgres.new_database()
    service = await start(store={"url": url})
    name = url.rpartition("/")[2]
    await service.send(*run_spans(1))
    postgres.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    postgres.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'")
    for _ in range(3):
        assert (await service.post(traces(*run_spans(2)))).status == (await service.get("/readyz"))[0] == 503
    postgres.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
    await service.reaches("vac_store_up", 1)
    await service.eventually(lambda: service.received)


@pytest.mark.parametrize("jump", [-86400, 86400])
async def test_a_jump_of_the_clock_closes_nothing_early_and_nothing_late(start, monkeypatch, jump):
    service = await start(clock=None, assembly={"grace_seconds": 0.1})
    await service.send(*run_spans(1)[:-1], *run_spans(2))
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + jump)
    assert [span_ids(vcon) for vcon in await service.vcons()] == [ids_of(run_spans(2))]
    assert await service.gauge("vac_open_traces") == 1
    assert service.count("vac_clock_skew_seconds") == pytest.approx(jump, abs=60)


async def test_the_database_restarts_under_load_on_two_replicas(start, postgres, webhook):
    options = {"store": {"url": postgres.new_database()}, "assembly": {"grace_seconds": 0.1}}
    replicas = [await start(clock=None, limits={"lease_seconds": 2}, **options) for _ in range(2)]
    runs = [run_spans(run, 2) for run in range(120)]
    statuses = []

    async def export(share):
        for spans in share:
            for number, span in enumerate(spans):
                while (status := (await replicas[number % 2].post(traces(span))).status) != 200:
                    statuses.append(status)
                    await asyncio.sleep(0.02)

    async with asyncio.TaskGroup() as exporters:
        for first in range(4):
            exporters.create_task(export(runs[first::4]))
        await webhook.wait_for(5)
        await asyncio.to_thread(postgres.crash)
        try:
            assert (await replicas[0].get("/readyz"))[0] == 503
        finally:
            await asyncio.to_thread(postgres.start)
    await until(lambda: len(set(webhook.accepted)) >= len(runs))
    await replicas[0].reaches("vac_outbox_depth", 0)
    assert set(statuses) == {503}
    assert len(set(webhook.accepted)) == len(runs)
    assert {tuple(span_ids(vcon)) for vcon in replicas[0].received} == {tuple(ids_of(spans)) for spans in runs}
    assert [(await replica.get("/readyz"))[0] for replica in replicas] == [200, 200]


async def test_a_worker_that_is_started_again_leaves_no_socket_open(tmp_path):
    config = WorkerConfig(f"sqlite:///{tmp_path}/store.db", RecordOptions(), None, {}, 1, {}, {})
    worker = workers.WorkerProcess(config)
    await worker.start()
    open_files = psutil.Process().num_fds()
    [process] = worker_processes()
    process.kill()
    with pytest.raises(workers.WorkerDiedError, match="signal 9"):
        await worker.assemble([], 60)
    await worker.start()
    assert await worker.assemble([], 60) == []
    assert psutil.Process().num_fds() <= open_files
    await worker.stop()
    assert worker_processes() == []
