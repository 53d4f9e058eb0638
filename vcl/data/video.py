"""What is known about a video once it is imported."""

from dataclasses import dataclass
from typing import Literal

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
