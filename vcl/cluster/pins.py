"""Finds installs and images that would give a worker another Ray than its head's."""

import re
from collections.abc import Iterator, Sequence

from vcl.cluster.config_file import Keys, Problem, dotted

_INSTALL = re.compile(r"\b(?:pip[\d.]*|conda|mamba)\b[^;&|\n]*?\binstall\b([^;&|\n]*)")
_RAY = re.compile(r"(?:^|[\s'\"])ray(?:-default|\[[^]]*])?(?![\w./-])\s*(==?\s*\d+\.\d+\.\d+)?")
_NIGHTLY = re.compile(r"ray-wheels/|ray-[\d.]+dev")
_CHECKOUT = re.compile(r"(?:^|[\s'\"])(?:\.|\S*\bvcl[\w.@/-]*)(?:\[[^]]*])?(?=$|[\s'\"])")
_OPTION_WITH_PATH = re.compile(r"(?:--python|--prefix|--target|-r|--requirement)[ =]\S+")
_CONSTRAINED = re.compile(r"(?:^|\s)(?:-c|--constraints?)[ =]\S+\.txt")
_REASON = "so a worker that starts later may get another Ray than the head's, and fail to join"


def install_problems(commands: Sequence[tuple[Keys, str]]) -> Iterator[Problem]:
    installs = [
        (keys, _OPTION_WITH_PATH.sub("", found[1]))
        for keys, command in commands
        for found in _INSTALL.finditer(command.replace("\\\n", " "))
    ]
    pinned = any(ray[1] for _, arguments in installs for ray in _RAY.finditer(arguments))
    for keys, arguments in installs:
        ray, constrained = _RAY.search(arguments), _CONSTRAINED.search(arguments)
        loose = not ray[1] if ray else not pinned and _CHECKOUT.search(arguments)
        if _NIGHTLY.search(arguments):
            yield Problem(keys, f"{dotted(keys)} installs a nightly Ray, {_REASON}. Remove it.")
        elif loose and not constrained:
            yield Problem(
                keys, f"{dotted(keys)} leaves Ray unpinned, {_REASON}. Add -c constraints.txt."
            )


def image_problems(keys: Keys, image: str) -> Iterator[Problem]:
    tag = image.rpartition("/")[2].partition(":")[2]
    if image and not image.startswith("<") and re.match(r"$|latest|nightly", tag):
        yield Problem(
            keys, f"The image {image} is unpinned, {_REASON}. Give it a tag that does not move."
        )
