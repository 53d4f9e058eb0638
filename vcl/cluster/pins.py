"""Finds installs and images that would give a worker another Ray than its head's."""

import re
from collections.abc import Iterator

from vcl.cluster.config_file import ClusterConfig, Problem

_INSTALL = re.compile(r"\b(?:pip[\d.]*|conda|mamba)\b[^;&|\n]*?\binstall\b([^;&|\n]*)")
_RAY = re.compile(r"(?:^|[\s'\"])ray(?:-default|\[[^]]*])?(?![\w./-])\s*(==?\s*\d+\.\d+\.\d+)?")
_NIGHTLY = re.compile(r"ray-wheels/|ray-[\d.]+dev")
_CHECKOUT = re.compile(r"(?:^|[\s'\"])(?:\.|\S*\bvcl[\w.@/-]*)(?:\[[^]]*])?(?=$|[\s'\"])")
_OPTION_WITH_PATH = re.compile(r"(?:--python|--prefix|--target|-r|--requirement)[ =]\S+")
_CONSTRAINED = re.compile(r"(?:^|\s)(?:-c|--constraints?)[ =]\S+\.txt")
_REASON = "so a worker that starts later may get another Ray than the head's, and fail to join"


def unpinned_ray(config: ClusterConfig) -> Iterator[Problem]:
    installs = [
        (name, _OPTION_WITH_PATH.sub("", arguments))
        for name, command in config.find(r"_commands\[").items()
        for arguments in _INSTALL.findall(command.replace("\\\n", " "))
    ]
    pinned = any(ray[1] for _, arguments in installs for ray in _RAY.finditer(arguments))
    for name, arguments in installs:
        ray = _RAY.search(arguments)
        loose = not ray[1] if ray else not pinned and _CHECKOUT.search(arguments)
        if _NIGHTLY.search(arguments):
            yield name, f"{name} installs a nightly Ray, {_REASON}. Remove it."
        elif loose and not _CONSTRAINED.search(arguments):
            yield name, f"{name} leaves Ray unpinned, {_REASON}. Add -c constraints.txt."
    # An image that starts with < is a placeholder, which has its own message.
    for name, image in config.find(r"(docker\.\w*|containers\[0]\.)image$", "^[^<]").items():
        if re.match("$|latest|nightly", image.rpartition("/")[2].partition(":")[2]):
            fix = "Give it a tag that does not move."
            yield name, f"The image {image} is unpinned, {_REASON}. {fix}"
