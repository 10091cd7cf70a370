"""Leases, attempts, parking and retention. Every test runs on both databases."""

import asyncio
import math

import pytest

from store.buffer.reading import BatchChunks, open_reader
from store.errors import StoreUnavailableError
from store.model import Failed, Skipped
from tests.store.examples import PLENTY, POLICY, assemble, built, chunk, claims, deliveries, queue, span, whole


async def test_a_worker_reads_back_the_leased_chunks(store, store_url, clock):
    await store.accept([whole("t", sender="billing", files_seen=True), whole("u")])
    clock.advance(POLICY.grace)
    claim = next(claim for claim in await claims(store) if claim.name == "t")

    def read():
        with open_reader(store_url) as reader:
            return [tuple(row) for row in reader.read(claim.chunks)]

    assert await asyncio.to_thread(read) == [(claim.chunks[0], "traces", "billing", True, b"x" * 10)]


async def test_each_unit_of_a_batch_gets_its_own_chunks_in_order(store, store_url, clock):
    await store.accept([chunk("u", span("a", "root"), size=1), chunk("t", span("a", "root"), size=2)])
    await store.accept([whole("t", size=3), whole("u", size=4)])
    clock.advance(POLICY.grace)
    batch = await claims(store)

    def read():
        with open_reader(store_url) as reader:
            chunks = BatchChunks(reader, batch)
            return {claim.name: [len(data) for *_, data in chunks.take(claim)] for claim in batch}

    assert await asyncio.to_thread(read) == {"t": [2, 3], "u": [1, 4]}


async def test_a_chunk_that_the_disk_cannot_read_holds_up_only_its_own_unit(store, store_url, clock, monkeypatch):
    await store.accept([whole(name) for name in "abc"])
    clock.advance(POLICY.grace)
    first, unreadable, last = batch = await claims(store)

    def read():
        with open_reader(store_url) as reader:

            def failing_read(chunk_ids, real_read=reader.read):
                if unreadable.chunks[0] in chunk_ids:
                    raise StoreUnavailableError("disk I/O error")
                return real_read(chunk_ids)

            monkeypatch.setattr(reader, "read", failing_read)
            chunks = BatchChunks(reader, batch)
            with pytest.raises(StoreUnavailableError):
                list(chunks.take(unreadable))
            return [chunk_id for claim in (first, last) for chunk_id, *_ in chunks.take(claim)]

    assert await asyncio.to_thread(read) == first.chunks + last.chunks


async def test_an_empty_store_has_nothing_to_wake_for(store):
    assert await store.claim_units(1, 1) == ([], math.inf)
    assert await store.claim_deliveries("folder", 1, 1) == ([], math.inf)
    assert await store.next_purge() == math.inf


async def test_a_batch_stops_at_its_size_and_a_large_unit_goes_alone(store, clock):
    for name, size in ("a", 500), ("b", 40), ("c", 40), ("d", 40):
        await store.accept([whole(name, size=size)])
        clock.advance(1)
    clock.advance(POLICY.grace)
    batches = [[claim.name for claim in (await store.claim_units(10, 100))[0]] for _ in range(3)]
    assert batches == [["a"], ["b", "c"], ["d"]]


async def test_what_arrives_during_assembly_leaves_the_unit_due(store, clock):
    await store.accept([whole("t")])
    clock.advance(POLICY.grace)
    [claim] = await claims(store)
    await store.accept([chunk("t", span("late", "root"))])
    clock.advance(POLICY.grace)
    assert await claims(store) == []
    await store.finish_units([(claim, built("first"))])
    [again] = await claims(store)
    assert (again.amends, len(again.chunks)) == ("first", 2)


async def test_a_replica_that_wakes_late_cannot_commit_a_second_version(store, clock):
    await store.accept([whole("t")])
    clock.advance(POLICY.grace)
    [stale] = await claims(store)
    clock.advance(POLICY.lease)
    [fresh] = await claims(store)
    assert fresh.attempt == 1
    assert await store.finish_units([(stale, built("stale"))]) == set()
    assert await store.finish_units([(fresh, built("fresh"))]) == {fresh.unit}
    assert await store.finish_units([(fresh, built("fresh"))]) == set()
    assert [delivery.uuid for delivery in await deliveries(store)] == ["fresh"]


async def test_a_renewed_lease_is_not_taken_over(store, clock):
    await store.accept([whole("t")])
    clock.advance(POLICY.grace)
    held = await claims(store)
    for _ in range(3):
        clock.advance(POLICY.lease - 1)
        await store.renew_units(held)
        assert await claims(store) == []


async def test_after_a_death_units_go_alone_and_the_third_parks(store, clock):
    death = Failed("its worker got signal 9", certain=False)
    await store.accept([whole("guilty")])
    clock.advance(1)
    await store.accept([whole("innocent")])
    clock.advance(POLICY.grace)
    await store.finish_units([(claim, death) for claim in await claims(store)])
    assert [(await assemble(store, death)).attempt for _ in range(2)] == [2, 3]
    assert (await assemble(store, built("v"))).name == "innocent"

    clock.advance(POLICY.remembered)
    await store.purge(PLENTY)
    assert [(unit.name, unit.size, unit.error) for unit in await store.parked()] == [("guilty", 10, death.error)]
    assert await store.unpark(["other"]) == []
    assert await store.unpark(["guilty"]) == ["guilty"]
    [claim], _ = await store.claim_units(1, 1, only_replayed=True)
    assert (claim.attempt, len(claim.chunks)) == (1, 1)


async def test_an_interruption_is_no_attempt(store, clock):
    await store.accept([whole("t")])
    clock.advance(POLICY.grace)
    assert [(await assemble(store, Skipped("interrupted"))).attempt for _ in range(4)] == [1, 1, 1, 1]


async def test_data_after_the_purge_continues_until_the_key_is_forgotten(store, clock):
    await queue(store, clock, built("t"))
    assert await store.next_purge() == POLICY.retention
    clock.advance(POLICY.retention - 1)
    assert await store.purge() == 0
    clock.advance(1)
    assert (await store.purge(), await store.forget()) == (1, 0)

    clock.advance(await store.accept([chunk("t", span("late", "root"))]))
    claim = await assemble(store, built("second"))
    assert (claim.amends, claim.continues, len(claim.chunks)) == (None, "t", 1)
    clock.advance(await store.accept([chunk("t", span("later", "root"))]))
    claim = await assemble(store, built("third"))
    assert (claim.amends, claim.continues, len(claim.chunks)) == ("second", "t", 2)

    clock.advance(POLICY.remembered)
    assert (await store.purge(), await store.forget()) == (1, 1)
    clock.advance(await store.accept([whole("t")]))
    assert [(claim.amends, claim.continues) for claim in await claims(store)] == [(None, None)]


async def test_a_unit_that_is_due_is_never_purged(store, clock):
    await queue(store, clock, built("t"))
    await store.accept([chunk("t", span("late", "root"))])
    clock.advance(POLICY.remembered)
    assert (await store.purge(), await store.purge(PLENTY), await store.forget(PLENTY)) == (0, 0, 0)
    assert [len(claim.chunks) for claim in await claims(store)] == [2]


async def test_a_trace_with_no_agent_is_kept_only_for_the_idle_time(store, clock):
    clock.advance(await store.accept([whole("t")]))
    await assemble(store, Skipped("no_agent"))
    clock.advance(POLICY.idle)
    assert await store.purge() == 1
    assert await store.accept([chunk("t", span("b", "root"))]) == POLICY.idle


async def test_web_traces_of_one_second_close_together_and_an_agents_trace_does_not_wait_for_that(store, clock):
    closed = []
    store.on_no_agent = closed.append
    clock.advance(math.ceil(clock()) - clock() + 0.25)
    assert await store.accept([whole("a", may_be_from_agent=False)]) == POLICY.grace + 0.75
    clock.advance(0.25)
    await store.accept([whole("b", may_be_from_agent=False), whole("c", may_be_from_agent=False)])
    assert await store.accept([chunk("c", span("late", "root"))]) == POLICY.grace
    clock.advance(POLICY.grace)
    assert ([claim.name for claim in await claims(store)], closed) == (["c"], [])
    clock.advance(0.5)
    assert (await claims(store), closed) == ([], [2])


async def test_a_shortfall_purges_the_oldest_first(store, clock):
    for name in "ab":
        await queue(store, clock, built(name))
    assert await store.purge(1) == 1
    clock.advance(await store.accept([whole("a"), whole("b")]))
    assert {claim.name: claim.amends for claim in await claims(store)} == {"a": None, "b": "b"}


async def test_a_shortfall_forgets_the_oldest_first(store, clock):
    for name in "ab":
        await queue(store, clock, built(name))
    assert (await store.purge(PLENTY), await store.forget(1)) == (2, 1)
    clock.advance(await store.accept([whole("a"), whole("b")]) + POLICY.grace)
    assert {claim.name: claim.continues for claim in await claims(store)} == {"a": None, "b": "b"}
