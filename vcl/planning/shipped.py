"""The sweeps that come with the package."""

from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel holds them inside the package, and a checkout beside it.
FOLDER = _PACKAGE / "sweeps" if (_PACKAGE / "sweeps").is_dir() else _PACKAGE.parent / "sweeps"


@cache
def shipped_files() -> dict[str, Path]:
    """By name, such as `p2a/alpha`."""
    files = sorted(FOLDER.rglob("*.yaml"))
    return {file.relative_to(FOLDER).with_suffix("").as_posix(): file for file in files}


def shipped_names() -> list[str]:
    """Those that can be run. A file that starts with `_` only serves `extends`."""
    return [name for name, file in shipped_files().items() if not file.name.startswith("_")]
