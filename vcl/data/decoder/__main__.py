"""A decoder process. It answers pickled calls on the socket that is its standard input."""

import contextlib
import os
import pickle
import socket
import sys
import threading
import time
from typing import Any

import av

from vcl.data.decoder.examine import examine
from vcl.data.decoder.frames import cut_clips
from vcl.data.video import BadVideo

_FUNCTIONS: dict[str, Any] = {"examine": examine, "cut_clips": cut_clips}


def serve(parent: int) -> None:
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    channel = socket.socket(fileno=0).makefile("rwb")
    # A failure to start has been shown by now. All that would follow is codecs' chatter.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    with contextlib.suppress(EOFError, pickle.UnpicklingError, ConnectionError):
        pickle.dump("ready", channel)
        while True:
            channel.flush()
            pickle.dump(_answer(*pickle.load(channel)), channel, pickle.HIGHEST_PROTOCOL)


def _answer(function: str, arguments: dict[str, Any]) -> Any:
    try:
        return _FUNCTIONS[function](**arguments)
    except BadVideo as error:
        return error
    except Exception as error:  # Odd bytes surface as all sorts, from both decoders.
        cause = error.strerror if isinstance(error, av.FFmpegError) else repr(error)
        return BadVideo(f"undecodable: {cause}")


def _exit_with(parent: int) -> None:
    """An idle process sees its socket close. This ends one that is stuck in a codec."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
