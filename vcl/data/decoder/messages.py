"""What passes between a decoder process and its parent: a line of JSON, then arrays of bytes."""

import json
from collections.abc import Sequence
from io import BufferedIOBase
from typing import Any

import numpy as np


class BadVideo(Exception):
    """The bytes are at fault. The message is the reason, as in "undecodable: no video stream"."""


def send(
    channel: BufferedIOBase, fields: dict[str, Any], arrays: Sequence[np.ndarray] = ()
) -> None:
    channel.write(json.dumps([fields, [array.shape for array in arrays]]).encode() + b"\n")
    for array in arrays:
        channel.write(np.ascontiguousarray(array, np.uint8).data)
    channel.flush()


def receive(channel: BufferedIOBase) -> tuple[dict[str, Any], list[np.ndarray]]:
    line = channel.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    fields, shapes = json.loads(line)
    arrays = [np.empty(shape, np.uint8) for shape in shapes]
    for array in arrays:
        if channel.readinto(array.data) != array.nbytes:
            raise EOFError
    return fields, arrays
