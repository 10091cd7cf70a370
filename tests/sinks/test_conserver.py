import base64
import gzip
import json
from dataclasses import replace

import aiohttp
import pytest

from sinks.base import DeliveryError
from sinks.conserver import ConserverSink
from tests.sinks.parcels import parcel
from tests.sinks.stand_ins import ConserverStandIn

JSON = {"Content-Type": "application/json"}
ENVELOPE = {"payload": base64.urlsafe_b64encode(parcel().data).decode().rstrip("="), "signatures": [{"signature": "x"}]}


@pytest.fixture
async def conserver():
    async with ConserverStandIn() as server:
        yield server


async def deliver(one, *arguments, **options):
    sink = ConserverSink(*arguments, **options)
    try:
        await sink.deliver(one)
    finally:
        await sink.close()


async def test_a_signed_vcon_goes_as_its_fields_with_the_signature_beside_them(conserver):
    await deliver(replace(parcel(), data=json.dumps(ENVELOPE).encode()), conserver.url)
    assert json.loads(conserver.accepted[0]) == json.loads(parcel().data) | ENVELOPE


async def test_each_ingress_list_is_a_parameter_of_its_own(conserver):
    await deliver(parcel(), f"{conserver.url}/api/", ingress_lists=["a", "b&c"])
    assert conserver.lists == {"a": [parcel().uuid], "b&c": [parcel().uuid]}
    assert conserver.posts[0].target.startswith("/api/vcon?")


async def test_the_token_goes_in_the_named_header():
    async with ConserverStandIn("right", "x-key") as conserver:
        await deliver(parcel(), conserver.url, "right", "x-key")
        with pytest.raises(DeliveryError, match="HTTP 403"):
            await deliver(parcel(), conserver.url, "wrong", "x-key")


async def test_a_refusal_gives_its_locations_and_none_of_the_conversation(conserver):
    with pytest.raises(DeliveryError) as caught:
        await deliver(parcel("my diagnosis", parties=[{}]), conserver.url)
    assert (str(caught.value), caught.value.permanent) == ("HTTP 422, at body.dialog.0.parties", True)


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (parcel().data, JSON, 201),
        (json.dumps(ENVELOPE).encode(), JSON, 422),
        (parcel().data, {"Content-Type": "application/vcon+json"}, 422),
        (gzip.compress(parcel().data, mtime=0), {**JSON, "Content-Encoding": "gzip"}, 422),
        (parcel(dialog=[{"parties": [[0], 1]}]).data, JSON, 422),
        (parcel(dialog=[{"duration": -1}]).data, JSON, 422),
        (parcel(subject=float("nan")).data, JSON, 500),
        (parcel().data.replace(b"hello", rb"\ud83e"), JSON, 500),
    ],
    ids=["plain", "signed-form", "type", "gzip", "nested-parties", "negative-duration", "nan", "lone-surrogate"],
)
async def test_the_stand_in_is_as_strict_as_the_real_one(conserver, body, headers, status):
    async with aiohttp.request("POST", f"{conserver.url}/vcon", data=body, headers=headers) as response:
        assert response.status == status
