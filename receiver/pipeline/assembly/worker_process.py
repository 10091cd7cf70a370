"""The service's handle on one assembly worker."""

import asyncio
import contextlib
import math
import socket
import sys
import time
from asyncio.subprocess import Process

import msgspec

from receiver.errors import ReceiverError
from receiver.pipeline.assembly.protocol import FRAME_LENGTH, AssemblyResult, WorkerConfig
from store.model import LeasedUnit

# -P keeps the working folder, which is not ours, off the worker's import path.
COMMAND = (sys.executable, "-P", "-m", "receiver.pipeline.assembly.worker")
_START_SECONDS = 60

_decode_results = msgspec.msgpack.Decoder(list[AssemblyResult]).decode


class WorkerDiedError(ReceiverError):
    """A worker did not start, exited, or was killed for giving no answer. The message says which."""


class WorkerProcess:
    """Starts a worker process and sends it one request at a time. It can be started again after it ends."""

    def __init__(self, config: WorkerConfig) -> None:
        self.last_used_at = -math.inf
        """When it last answered a batch, on the monotonic clock."""
        self._config = config
        self._process: Process | None = None
        self._channel: socket.socket | None = None
        self._configured = False

    @property
    def ready(self) -> bool:
        """Whether the process has finished starting, and is still alive."""
        return self._configured and self._process is not None and self._process.returncode is None

    @property
    def has_died(self) -> bool:
        """Whether the process has ended, and `stop` has not been called since."""
        return self._process is not None and self._process.returncode is not None

    async def start(self) -> None:
        """Start a process and wait until it is ready, or raise `WorkerDiedError`."""
        await self.stop()
        try:
            # A socket can be read straight into a response's buffer, where a stream would copy each vCon three times.
            self._channel, workers_end = socket.socketpair()
            self._channel.setblocking(False)
            with workers_end:
                descriptor = workers_end.fileno()
                self._process = await asyncio.create_subprocess_exec(*COMMAND, stdin=descriptor, stdout=descriptor)
        except OSError as error:
            raise WorkerDiedError(f"no worker could be started: {error.strerror}") from None
        await self._request(self._config, _START_SECONDS)
        self._configured = True

    async def assemble(self, units: list[LeasedUnit], timeout_seconds: float) -> list[AssemblyResult]:
        """Return a result for each unit, or raise `WorkerDiedError`."""
        response = await self._request(units, timeout_seconds)
        self.last_used_at = time.monotonic()
        return _decode_results(response)

    async def stop(self) -> None:
        """Kill the process. That loses nothing, since a worker holds nothing that the store does not."""
        self._configured = False
        if self._process:
            await _kill(self._process)
            self._process = None
        if self._channel:
            self._channel.close()
            self._channel = None

    async def _request(self, message: object, timeout_seconds: float) -> bytearray:
        process = self._process
        channel = self._channel
        assert process and channel
        frame = msgspec.msgpack.encode(message)
        try:
            async with asyncio.timeout(timeout_seconds):
                await asyncio.get_running_loop().sock_sendall(channel, FRAME_LENGTH.pack(len(frame)) + frame)
                [length] = FRAME_LENGTH.unpack(await _receive_exactly(channel, FRAME_LENGTH.size))
                return await _receive_exactly(channel, length)
        except TimeoutError:
            await _kill(process)
            raise WorkerDiedError(f"the worker gave no answer within {timeout_seconds:g} seconds") from None
        except (EOFError, OSError):
            code = await process.wait()
            cause = f"got signal {-code}" if code < 0 else f"exited with {code}"
            raise WorkerDiedError(f"the worker {cause}") from None


async def _receive_exactly(channel: socket.socket, length: int) -> bytearray:
    received = bytearray(length)
    unfilled = memoryview(received)
    while unfilled:
        count = await asyncio.get_running_loop().sock_recv_into(channel, unfilled)
        if not count:
            raise EOFError
        unfilled = unfilled[count:]
    return received


async def _kill(process: Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        process.kill()
    await process.wait()
