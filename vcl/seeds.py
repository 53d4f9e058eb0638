"""Randomness as a function of (seed, purpose, position), never of what ran before."""

import hashlib


def derive_seed(*parts: int | str) -> int:
    """A 63-bit seed that is the same in every process and on every machine."""
    digest = hashlib.blake2b("\0".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "big") >> 1
