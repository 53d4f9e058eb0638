"""What an import finds out about a video."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Decoder = Literal["decord", "pyav"]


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
    """`decord` only where it was seen to agree with PyAV."""


@dataclass(frozen=True)
class Excluded:
    """A file that an import leaves out."""

    path: str
    reason: str


class DecodeReport(NamedTuple):
    frames: int
    damage: str | None
    decoder: Decoder


class BadVideo(Exception):
    """The bytes are at fault. The message is the reason, as in "undecodable: no video stream"."""
