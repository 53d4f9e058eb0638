"""What an import finds out about a video."""

import zlib
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Decoder = Literal["decord", "pyav"]
CHECKSUM_BYTES = 4


@dataclass(frozen=True, slots=True)
class Video:
    path: str
    """Relative to the data set's root."""
    content_hash: str
    """The SHA-256 of the file's bytes, in hex."""
    frames: int
    """How many frames a full decode gives, which is not always what the header says."""
    size: int
    """In bytes."""
    decoder: Decoder
    """`decord` is tried first, if there are checksums to check its frames against."""
    checksums: bytes | None = field(default=None, repr=False, compare=False)
    """The `checksum` of each frame in turn. The first release recorded none."""


@dataclass(frozen=True)
class Excluded:
    """A file that an import leaves out."""

    path: str
    reason: str


class DecodeReport(NamedTuple):
    frames: int
    damage: str | None
    checksums: bytes | None
    """Of every frame's RGB pixels, where decord is worth trying."""


class BadVideo(Exception):
    """The bytes are at fault. The message is the reason, as in "undecodable: no video stream"."""


def checksum(content: bytes | memoryview, seed: int = 0) -> bytes:
    return zlib.crc32(content, seed).to_bytes(CHECKSUM_BYTES)


def checksum_at(checksums: bytes, index: int) -> bytes:
    return checksums[index * CHECKSUM_BYTES : (index + 1) * CHECKSUM_BYTES]
