"""What every sink must do, and what every sink that posts must do."""

import asyncio
import contextlib
import json
import time
from dataclasses import dataclass, replace
from email.utils import formatdate

import pytest
from aiohttp import web

from sinks.base import DeliveryError
from sinks.conserver import ConserverSink
from sinks.folder import FolderSink
from sinks.webhook import WebhookSink
from tests.sinks.parcels import parcel
from tests.sinks.stand_ins import ConserverStandIn, StandIn, WebhookStandIn

SECRET = "s3cr3t"
POSTING = {
    "webhook": (WebhookStandIn, lambda url, **more: WebhookSink(f"{url}/{SECRET}?key={SECRET}", SECRET, **more)),
    "conserver": (ConserverStandIn, lambda url, **more: ConserverSink(url, SECRET, **more)),
}


@dataclass
class Rig:
    sink: object
    held: object
    outage: object
    server: object = None
    make: object = None


@pytest.fixture
async def rig(request, tmp_path):
    if request.param == "folder":
        folder = tmp_path / "vcons"

        @contextlib.asynccontextmanager
        async def blocked():
            folder.write_text("in the way")
            yield
            folder.unlink()

        yield Rig(FolderSink(folder), lambda: {path.read_bytes() for path in folder.iterdir()}, blocked)
        return
    stand_in, make = POSTING[request.param]
    async with stand_in(SECRET) as server:
        sink = make(server.url)

        @contextlib.asynccontextmanager
        async def down():
            await server.__aexit__()
            yield
            await server.__aenter__()

        yield Rig(sink, lambda: set(server.accepted), down, server, make)
        await sink.close()


every_sink = pytest.mark.parametrize("rig", ["folder", *POSTING], indirect=True)
posting_sinks = pytest.mark.parametrize("rig", POSTING, indirect=True)


async def failure(sink):
    with pytest.raises(DeliveryError) as caught:
        await sink.deliver(parcel())
    assert SECRET not in str(caught.value) + sink.name
    return caught.value


@every_sink
@pytest.mark.parametrize("text", ["naïve \u2028 \x00 🙂", "x" * 3_000_000], ids=["unusual", "large"])
async def test_the_exact_bytes_arrive(rig, text):
    await rig.sink.deliver(parcel(text))
    assert rig.held() == {parcel(text).data}


@every_sink
async def test_concurrent_and_repeated_deliveries_all_arrive(rig):
    parcels = [parcel(str(number)) for number in range(20)]
    await asyncio.gather(*map(rig.sink.deliver, parcels * 2))
    assert rig.held() == {one.data for one in parcels}


@every_sink
async def test_an_outage_is_worth_retrying_and_the_sink_recovers(rig):
    async with rig.outage():
        assert not (await failure(rig.sink)).permanent
    await rig.sink.deliver(parcel())
    assert rig.held() == {parcel().data}


@every_sink
async def test_a_recorded_session_id_cannot_break_a_delivery(rig):
    await rig.sink.deliver(replace(parcel(), session_id="../\r\nX-Evil: 1\x00"))
    assert rig.held() == {parcel().data}


@posting_sinks
@pytest.mark.parametrize(
    ("statuses", "permanent"), [((400, 401, 403, 404, 413, 422), True), ((408, 425, 429, 500, 502, 503, 504), False)]
)
async def test_refusals_are_sorted_and_their_bodies_never_told(rig, statuses, permanent):
    for status in statuses:
        rig.server.answers = [web.Response(status=status, text=f"echo {SECRET}")]
        error = await failure(rig.sink)
        assert (str(error), error.permanent) == (f"HTTP {status}", permanent)


@posting_sinks
async def test_retry_after_is_read_in_both_forms(rig):
    headers = ["7", formatdate(time.time() + 1000, usegmt=True), "soon"]
    rig.server.answers = [web.Response(status=429, headers={"Retry-After": header}) for header in headers]
    assert [(await failure(rig.sink)).retry_after for _ in headers] == [7, pytest.approx(1000, abs=100), None]


@posting_sinks
async def test_a_redirect_is_not_followed(rig):
    async with StandIn() as elsewhere:
        rig.server.answers = [web.Response(status=307, headers={"Location": elsewhere.url})]
        assert (await failure(rig.sink)).permanent
        assert elsewhere.posts == []


@posting_sinks
async def test_a_slow_server_times_out(rig):
    rig.server.delay = 30
    sink = rig.make(rig.server.url, timeout_seconds=0.05)
    error = await failure(sink)
    await sink.close()
    assert (str(error), error.permanent) == ("no answer within 0.05 seconds", False)


@posting_sinks
async def test_the_proxy_variable_is_honoured(rig, monkeypatch):
    async with StandIn() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        await rig.sink.deliver(parcel())
        assert ([json.loads(body)["uuid"] for body in proxy.accepted], rig.server.posts) == ([parcel().uuid], [])
