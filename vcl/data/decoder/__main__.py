"""A decoder process. It answers requests on the socket that is its standard input."""

import contextlib
import os
import socket
import sys
import threading
import time
from typing import Any

import av
import numpy as np

from vcl.data.decoder.examine import examine
from vcl.data.decoder.frames import cut_clips
from vcl.data.decoder.messages import BadVideo, receive, send


def serve(parent: int) -> None:
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    channel = socket.socket(fileno=0).makefile("rwb")
    # A failure to start has been shown by now. All that would follow is codecs' chatter.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    with contextlib.suppress(EOFError, ConnectionError):
        send(channel, {})
        while True:
            send(channel, *_answer(*receive(channel)))


def _answer(
    request: dict[str, Any], arrays: list[np.ndarray]
) -> tuple[dict[str, Any], list[np.ndarray]]:
    content = arrays.pop().tobytes()
    try:
        if "clips" in request:
            return {}, cut_clips(content, **request)
        return examine(content, **request), []
    except BadVideo as error:
        return {"error": str(error)}, []
    except Exception as error:  # Odd bytes surface as all sorts, from both decoders.
        cause = error.strerror if isinstance(error, av.FFmpegError) else repr(error)
        return {"error": f"undecodable: {cause}"}, []


def _exit_with(parent: int) -> None:
    """An idle process sees its socket close. This ends one that is stuck in a codec."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
