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
    """Those that plan as they are: `_base` only serves `extends`, and samples need their clips."""
    files = shipped_files().items()
    return [name for name, file in files if file.name[0] != "_" and file.parent.name != "samples"]


def shipped_in(folder: str) -> list[str]:
    """The sweeps that `p2a` or `p2a/*` stands for, with the paper's main table first."""
    prefix = folder.removesuffix("/*").removesuffix("/") + "/"
    names = [name for name in shipped_names() if name.startswith(prefix)]
    return sorted(names, key=lambda name: (name.rpartition("/")[0], not name.endswith("/main")))
