"""Environment variables, which are how Ray and Tune take many of their options."""

import contextlib
import os
from collections.abc import Iterator


@contextlib.contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set these for a while. A notebook that calls vcl gets its own values back."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def step_environment() -> dict[str, str]:
    """For a process that runs steps. The user's own values come first."""
    defaults = {
        # A thread that spins while it waits halves a step's speed on a shared machine.
        "OMP_WAIT_POLICY": "passive",
        # Tune runs a step in a thread, whose own heap is too small to reuse a tensor's memory.
        "MALLOC_ARENA_MAX": "1",
    }
    return {name: os.environ.get(name, value) for name, value in defaults.items()}
