"""How soon the viewer's pages are usable, and what browsing costs the senders. Run `python -m bench.viewer`.

It needs Chromium on the PATH, and exits 1 if a target is missed.
"""

import argparse
import asyncio
import contextlib
import itertools
import shutil
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import aiohttp
from playwright.async_api import async_playwright

from archive.archive import Archive, ArchiveConfig
from bench import servers, workload
from bench.archive import COMMON_WORD, fastest_ms, fill
from bench.load import over_http
from bench.transcript import write_transcript
from examples.demo import free_ports
from mapping.record.options import RecordOptions
from receiver.offline.conversion import convert_all
from receiver.settings.keys import load_signer
from sinks.blobs.opening import open_blob_store

ENTRY_COUNTS = (200, 20_000)
MOST_RECORD_RATIO = 3
MOST_LIST_RATIO = 2
LIST_PAGES = {"the newest": "/", "one user": "/?user=user-3", "a common word": f"/?text={COMMON_WORD}"}

_HEADERS = {"Authorization": "Bearer benchmark"}
_BYTES_AN_ENTRY = 2270
_ENTRIES_A_STEP = 8
_BROWSER_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


async def add_records(archive: Archive, folder: Path, entries: int, repeats: int) -> list[str]:
    """Archive distinct, signed coding sessions of about this size, so that each visit is a first one."""
    signer = load_signer(folder / "private.pem", folder / "certificate.pem")
    uuids = []
    for repeat in range(repeats):
        transcript = folder / f"session-{repeat}.jsonl"
        # The generator is seeded, so only the length tells one session from the next.
        write_transcript(transcript, (entries + repeat * _ENTRIES_A_STEP) * _BYTES_AN_ENTRY)
        [assembled] = convert_all([transcript], RecordOptions())
        vcon = await archive.prepare(signer.sign(assembled.vcon, datetime.now(UTC)))
        await archive.add([vcon])
        uuids.append(assembled.vcon.uuid)
    print(f"each record has {vcon.description.entries:,} entries in {len(vcon.data) / 1e6:.1f} MB")
    return uuids


async def first_visit_ms(url: str, uuids: list[str]) -> float:
    """Return the median time from asking for a record until its first tool call has been unfolded."""
    seconds = []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_BROWSER_FLAGS)
        page = await browser.new_page(extra_http_headers=_HEADERS)
        for uuid in uuids:
            await page.goto(url)
            started = time.perf_counter()
            await page.goto(f"{url}/records/{uuid}")
            await page.locator(".tool summary").first.click()
            seconds.append(time.perf_counter() - started)
            await page.get_by_text("Signature verified").wait_for()
        await browser.close()
    return statistics.median(seconds) * 1000


async def list_ms(client: aiohttp.ClientSession, path: str, repeats: int) -> float:
    async def load() -> int:
        async with client.get(path) as response:
            return len(await response.read())

    milliseconds, _ = await fastest_ms(load, repeats)
    return milliseconds


async def acknowledgement_ms(server: servers.ServerProcess, requests: list[bytes]) -> float:
    seconds = []
    async with over_http(server) as send:
        for body in requests:
            started = time.perf_counter()
            await send(body)
            seconds.append(time.perf_counter() - started)
    return statistics.median(seconds) * 1000


async def browse_without_pause(client: aiohttp.ClientSession, uuids: list[str]) -> None:
    for uuid in itertools.cycle(uuids):
        for path in "/", f"/records/{uuid}":
            async with client.get(path) as response:
                await response.read()


async def measure(folder: Path, sizes: list[int], repeats: int) -> bool:
    """Print the figures, and say whether the targets are met."""
    [port] = free_ports(1)
    address = f"127.0.0.1:{port}"
    url = f"http://{address}"
    config = ArchiveConfig(f"sqlite:///{folder}/archive.db", open_blob_store(folder / "vcons"))
    async with contextlib.AsyncExitStack() as stack:
        webhook_url, _ = await stack.enter_async_context(servers.webhook())
        viewer = {"listen": address, "tokens": {"benchmark": "benchmark"}}
        database = {"database": config.database_url}
        product = servers.product(folder, webhook_url, storage={"enabled": True}, archive=database, viewer=viewer)
        server = await stack.enter_async_context(product)
        archive = await stack.enter_async_context(contextlib.aclosing(await Archive.open(config, create=False)))
        client = await stack.enter_async_context(aiohttp.ClientSession(url, headers=_HEADERS, raise_for_status=True))

        visits = []
        for entries in ENTRY_COUNTS:
            uuids = await add_records(archive, folder, entries, repeats)
            visits.append(await first_visit_ms(url, uuids))
            print(f"  usable after {visits[-1]:.0f} ms")
        is_met = visits[1] <= MOST_RECORD_RATIO * visits[0]

        lists: dict[str, list[float]] = {name: [] for name in LIST_PAGES}
        for filled, size in itertools.pairwise([0, *sizes]):
            await fill(archive, range(filled, size))
            for name, path in LIST_PAGES.items():
                lists[name].append(await list_ms(client, path, repeats))
                print(f"the list of {name}, at {size:,} records: {lists[name][-1]:.1f} ms")
        is_met &= all(times[-1] <= MOST_LIST_RATIO * times[0] for times in lists.values())

        requests = list(workload.requests(200, batch=1))
        alone = await acknowledgement_ms(server, requests[::2])
        browsing = asyncio.create_task(browse_without_pause(client, uuids))
        beside_browsing = await acknowledgement_ms(server, requests[1::2])
        browsing.cancel()
        print(f"median acknowledgement: {alone:.1f} ms alone, {beside_browsing:.1f} ms while large records are browsed")
    return is_met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=[20_000, 200_000], help="records in the archive")
    parser.add_argument("--repeats", type=int, default=7, help="visits of each page")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(0 if asyncio.run(measure(Path(temporary), options.sizes, options.repeats)) else 1)
