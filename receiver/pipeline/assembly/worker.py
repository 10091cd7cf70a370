"""An assembly worker: a process that reads leased units from the store, and answers with their finished bytes.

It imports none of the server, and ends when its input does.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from typing import BinaryIO

import msgspec

from receiver import garbage_collection
from receiver.pipeline.assembly.building import VconBuilder
from receiver.pipeline.assembly.protocol import FRAME_LENGTH, WorkerConfig
from store.buffer.reading import open_reader
from store.model import LeasedUnit


def _read_frames(stream: BinaryIO) -> Iterator[bytes]:
    while header := stream.read(FRAME_LENGTH.size):
        yield stream.read(FRAME_LENGTH.unpack(header)[0])


def _write_frame(stream: BinaryIO, frame: bytes) -> None:
    stream.writelines((FRAME_LENGTH.pack(len(frame)), frame))
    stream.flush()


def _serve_requests(requests: Iterator[bytes], responses: BinaryIO) -> None:
    config = msgspec.msgpack.decode(next(requests), type=WorkerConfig)
    with open_reader(config.store_url) as reader:
        builder = VconBuilder(config, reader)
        if config.signer:
            config.signer.load()
        garbage_collection.tune_for_worker()
        _write_frame(responses, b"")
        for frame in requests:
            units = msgspec.msgpack.decode(frame, type=list[LeasedUnit])
            _write_frame(responses, msgspec.msgpack.encode(builder.build(units)))
            garbage_collection.collect_between_batches()


def main() -> None:
    """Answer the service's requests until it closes the socket."""
    # A terminal or a service manager signals the whole group, and the service decides when its workers stop.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    with contextlib.suppress(ConnectionError, StopIteration), os.fdopen(os.dup(1), "wb") as responses:
        # Whatever a library prints goes to the log, and not among the responses.
        os.dup2(2, 1)
        _serve_requests(_read_frames(sys.stdin.buffer), responses)


if __name__ == "__main__":
    main()
