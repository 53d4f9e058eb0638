"""Decoder processes, which can be killed when native code hangs, and are kept for reuse.

Each is a fresh interpreter. A fork would inherit the threads of torch, Ray and s3fs, and
`multiprocessing`'s spawn would import the user's script again.
"""

import atexit
import contextlib
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Generator
from typing import Any

from vcl.data.blocks import Blocks
from vcl.data.video import BadVideo, BlockWanted, Interim
from vcl.environment import library_environment

_START_SECONDS = 120.0


class DecoderLost(RuntimeError):
    """A decoder process hung or crashed on a video. The message is the reason."""


class _Process:
    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        self._channel = self._socket.makefile("rwb")
        one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        with theirs:
            self.popen = subprocess.Popen(
                [sys.executable, "-P", "-m", "vcl.data.decoder", str(os.getpid())],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=library_environment() | one_thread,
                process_group=0,  # Ctrl-C is for the parent, and must not look like a bad video.
            )
        self._socket.settimeout(_START_SECONDS)
        try:
            pickle.load(self._channel)
        except (EOFError, OSError) as error:
            self.kill()
            raise RuntimeError("A decoder process did not start. Its error is above.") from error

    def ask(self, request: Any, time_limit: float) -> Any:
        self._socket.settimeout(time_limit)
        try:
            pickle.dump(request, self._channel)
            self._channel.flush()
            return pickle.load(self._channel)
        except BaseException as error:
            self.kill()
            if isinstance(error, TimeoutError):
                raise DecoderLost(f"hangs: decoding was stopped after {time_limit:g} s") from None
            if isinstance(error, EOFError | pickle.UnpicklingError | OSError):
                raise DecoderLost(f"crashes the decoder (status {self.popen.returncode})") from None
            raise

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()
        with contextlib.suppress(OSError):  # Closing flushes what is left of a request.
            self._channel.close()
        self._socket.close()


_idle: list[_Process] = []
os.register_at_fork(after_in_child=_idle.clear)


def ask_decoder(
    function: str, time_limit: float, file: Blocks | None = None, **arguments: Any
) -> Any:
    """Call a function in an idle process, or a new one. Callers limit how many ask at once.

    The function fetches the blocks of a `file` as it needs them, and has the time limit for each.
    """
    [result] = decoder_replies(function, time_limit, file, **arguments)
    return result


def decoder_replies(
    function: str, time_limit: float, file: Blocks | None = None, **arguments: Any
) -> Generator[Any, None, None]:
    """What the function sends as it goes, and then its result. It waits until each is taken."""
    process = _take_idle() or _Process()
    reply = process.ask((function, arguments, file and file.size), time_limit)
    while file and isinstance(reply, BlockWanted | Interim):
        try:
            block = file.read(reply.number) if isinstance(reply, BlockWanted) else None
            if isinstance(reply, Interim):
                yield reply.content
        except BaseException:
            process.kill()
            raise
        reply = process.ask(block, time_limit)
    _idle.append(process)
    if isinstance(reply, BadVideo):
        raise reply
    yield reply


@atexit.register
def stop_idle_decoders() -> None:
    while process := _take_idle():
        process.kill()


def _take_idle() -> _Process | None:
    with contextlib.suppress(IndexError):
        while (process := _idle.pop()).popen.poll() is not None:
            process.kill()
        return process
    return None
