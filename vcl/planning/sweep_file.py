"""Reads a sweep file, and the files that it extends."""

import itertools
import json
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

from vcl.config.secrets import set_aside
from vcl.config.settings import SECTION_NAMES
from vcl.config.text import decode_text
from vcl.errors import InputError, did_you_mean
from vcl.planning.published import read_published
from vcl.planning.shipped import shipped_files, shipped_names
from vcl.planning.sweep import Axis, KeyValue, KeyValues, NamedCode, Rule, Sweep
from vcl.planning.yaml_reader import MAX_BYTES, Mapping, Origin, read_yaml
from vcl.store.files import Files, absolute_url, is_local

BLOCKS = (
    *("description", "extends", "code", "base", "rules", "grid"),
    *("search", "seeds", "table", "published"),
)
_ALL_BLOCKS = f" It has {', '.join(BLOCKS)}."
TABLE_PARTS = ("rows", "columns", "metric", "labels", "digits", "error", "over", "baseline")
MAX_EXTENDED = 100
MAX_CODE_FILES = 100
# How Weights & Biases, Ray Tune and Optuna mark the values of an axis.
_VALUE_LISTS = ("values", "value", "grid_search", "choice", "choices")


def find_sweep(reference: str, folder: str | None = None) -> str | None:
    """The URL of a file or a shipped sweep."""
    if not is_local(reference):
        return reference
    for path in (reference, reference.replace("\\", "/")):
        url = absolute_url(path, folder)
        if os.path.isfile(url):
            return url
    if reference in shipped_files():
        return str(shipped_files()[reference])
    return None if is_local(url) else url


def read_sweep(url: str, name: str, document: Mapping | None = None) -> Sweep:
    """`name` is what messages call the file. A `document` stands for its content."""
    return _read_sweep(url, name, (), itertools.count(1), document)


def _read_sweep(
    url: str,
    name: str,
    extending: tuple[str, ...],
    files: Iterator[int],
    document: Mapping | None = None,
) -> Sweep:
    """`extending` holds the files that led here, and `files` counts all that were extended."""
    document = _read_document(url, name) if document is None else document
    _check_blocks(document)
    reader = _Reader(document, name, url.rpartition("/")[0], inherited=bool(extending))
    parents = []
    for reference in reader.names("extends"):
        origin, parent = document.origins["extends"], find_sweep(reference, reader.folder)
        if parent is None:
            hint = did_you_mean(reference, shipped_names())
            raise origin.error(f"extends {reference}, which is no file or shipped sweep.{hint}")
        if parent in (url, *extending):
            raise origin.error(f"extends {reference}, which leads back to this file.")
        if next(files) > MAX_EXTENDED:
            raise origin.error(f"a sweep may extend {MAX_EXTENDED} files in all, and no more.")
        parents.append(_read_sweep(parent, reference, (url, *extending), files))
    if not parents and not document.get("base"):
        raise InputError(f"{name} has no `base` block, and extends nothing.")
    sweep = replace(reader.sweep(), code=reader.code(all(map(is_local, (url, *extending)))))
    # An extended file may be removing what an earlier one in the same list brings.
    if not extending:
        _check_removals(sweep, parents)
    return reduce(Sweep.extended_by, [*parents, sweep])


def _check_removals(sweep: Sweep, parents: list[Sweep]) -> None:
    """A null in a grid that removes nothing is a misspelt name, or values that were forgotten."""
    axes = [axis for parent in parents for axis in parent.axes.values()]
    for (_, *path), origin in sweep.removed.items():
        if len(path) == 1 and path[0] not in (names := [axis.name for axis in axes]):
            hint = did_you_mean(path[0], names) or " List them, as in [1, 2]."
            raise origin.error(f"the axis {path[0]} has no values.{hint}")
        if len(path) == 2:
            labels = [str(it) for axis in axes if axis.name == path[0] for it, _ in axis.points]
            if path[1] not in labels:
                hint = did_you_mean(path[1], labels) or " Write {} for one that changes nothing."
                raise origin.error(f"the bundle {path[1]} of {path[0]} is empty.{hint}")


def list_axis(entry: KeyValue) -> Axis:
    """An axis over the values in a list."""
    if not entry.value:
        raise entry.origin.error(f"the axis {entry.key} has no values.")
    seen = set()
    for value in entry.value:
        mark = (isinstance(value, bool), str(value) if isinstance(value, list | dict) else value)
        if mark in seen:
            raise entry.origin.error(f"the axis {entry.key} has {value} twice.")
        seen.add(mark)
    points = [(value, {entry.key: replace(entry, value=value)}) for value in entry.value]
    return Axis(entry.key, entry.origin, points)


def check_table_part(entry: KeyValue) -> None:
    if entry.key in TABLE_PARTS or entry.key.startswith(("labels.", "digits.", "baseline.")):
        return
    part = entry.key.partition(".")[0]
    if part in TABLE_PARTS:
        raise entry.origin.error(f"table.{part} takes a value, not a mapping.")
    hint = did_you_mean(part, TABLE_PARTS) or f" It has {', '.join(TABLE_PARTS)}."
    raise entry.origin.error(f"table has no part {part}.{hint}")


def is_latex_label(key: str, value: dict[str, Any]) -> bool:
    """Such a mapping is one value, which a later label replaces whole."""
    return key.removeprefix("table.").startswith("labels.") and "latex" in value


def _read_document(url: str, name: str) -> Mapping:
    try:
        file = Files(url)
        if (file.size("") or 0) > MAX_BYTES:  # A web server may not tell.
            raise InputError(f"{name} is over {MAX_BYTES:,} bytes, the limit for a sweep file.")
        document = read_yaml(decode_text(file.read("")), name)
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"Cannot read the sweep {url}: {error!r}.") from error
    if not isinstance(document, Mapping):
        raise InputError(f"{name} is not a sweep: it should be a mapping with a `base` block.")
    return document


def _check_blocks(document: Mapping) -> None:
    for block, origin in document.origins.items():
        if block not in BLOCKS:
            is_setting = block.partition(".")[0] in {"protocol", *SECTION_NAMES}
            hint = " Settings go under `base`." if is_setting else did_you_mean(block, BLOCKS)
            raise origin.error(f"a sweep has no block {block}.{hint or _ALL_BLOCKS}")


def _check_plain_values(mapping: Mapping, prefix: str = "") -> None:
    """Refuses a setting whose values are wrapped as other tools want them, with what to write."""
    for key, value in mapping.items():
        if not isinstance(value, Mapping):
            continue
        setting = prefix + key
        is_setting = setting.partition(".")[0] in ("protocol", *SECTION_NAMES)
        if is_setting and setting not in SECTION_NAMES:
            wrapper = next((name for name in _VALUE_LISTS if name in value), None)
            if wrapper and not isinstance(value[wrapper], Mapping):
                raise mapping.origins[key].error(
                    f"a setting takes its values without `{wrapper}`. Under grid, write "
                    f"{setting}: {json.dumps(value[wrapper], ensure_ascii=False)}"
                )
            if {"min", "max"} <= value.keys():
                raise mapping.origins[key].error(
                    f"{setting} is given a range. Under grid, list its values, as in "
                    f"{setting}: [{value['min']}, {value['max']}]. To sample it, use `search`."
                )
        _check_plain_values(value, f"{setting}." if is_setting else "")


def _without_secrets(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_secrets(item) for item in value]
    return set_aside(value) if isinstance(value, str) else value


class _Reader:
    def __init__(self, document: Mapping, name: str, folder: str, inherited: bool) -> None:
        self.document, self.name, self.folder, self.inherited = document, name, folder, inherited
        self.removed: dict[tuple[str, ...], Origin] = {}

    def sweep(self) -> Sweep:
        document = self.document
        for block in ("base", "grid"):
            _check_plain_values(self._mapping(document, block))
        base = self.entries(document, "base")
        self.removed |= {(it,): document.origins[it] for it in document if document[it] is None}
        table = self.entries(document, "table")
        for entry in table.values():
            check_table_part(entry)
        return Sweep(
            name=self.name,
            description=str(document.get("description") or ""),
            base=base,
            rules=self._rules() if "rules" in document else None,
            axes=self._axes(),
            seeds=self._entry(document, "seeds", "seeds") if "seeds" in document else None,
            table=table,
            search=self.entries(document, "search"),
            published=read_published(self._items("published")) if "published" in document else None,
            removed=self.removed,
        )

    def names(self, block: str) -> list[str]:
        value = self.document.get(block) or []
        return [set_aside(str(item)) for item in (value if isinstance(value, list) else [value])]

    def code(self, from_local_files: bool) -> tuple[NamedCode, ...]:
        urls = [absolute_url(it.replace("\\", "/"), self.folder) for it in self.names("code")]
        if len(urls) > MAX_CODE_FILES:
            raise self.document.origins["code"].error(f"code takes {MAX_CODE_FILES} files at most.")
        return tuple(
            NamedCode(url, self.document.origins["code"], from_local_files and is_local(url))
            for url in urls
        )

    def entries(self, owner: Mapping, block: str) -> KeyValues:
        """A block of settings, with nested keys made dotted."""
        entries: KeyValues = {}
        for entry in self._leaves(self._mapping(owner, block), ""):
            if entry.key in entries:
                first = entries[entry.key].origin
                raise entry.origin.error(f"{entry.key} is given twice, first at {first}.")
            entries[entry.key] = entry
        return entries

    def _leaves(self, mapping: Mapping, prefix: str) -> Iterator[KeyValue]:
        for key, value in mapping.items():
            if isinstance(value, Mapping) and not is_latex_label(prefix + key, value):
                yield from self._leaves(value, f"{prefix}{key}.")
            elif value is not None or prefix + key not in SECTION_NAMES:
                yield self._entry(mapping, key, prefix + key)

    def _entry(self, owner: Mapping, key: str, dotted: str) -> KeyValue:
        return KeyValue(
            dotted, _without_secrets(owner[key]), owner.origins[key], self.folder, self.inherited
        )

    def _mapping(self, owner: Mapping, key: str) -> Mapping:
        value = owner.get(key)
        if value is not None and not isinstance(value, Mapping):
            cramped = isinstance(value, str) and ":" in value
            hint = " Put a space after each colon." if cramped else ""
            raise owner.origins[key].error(f"{key} should be a mapping of keys to values.{hint}")
        return value or Mapping()

    def _items(self, block: str) -> list[tuple[Mapping, Origin]]:
        items, origin = self.document[block] or [], self.document.origins[block]
        if not isinstance(items, list) or not all(isinstance(item, Mapping) for item in items):
            raise origin.error(f"{block} should be a list of mappings.")
        return [(item, next(iter(item.origins.values()), origin)) for item in items]

    def _rules(self) -> list[Rule]:
        rules = []
        for item, origin in self._items("rules"):
            if set(item) != {"when", "set"}:
                raise origin.error(f"a rule has `when` and `set`, but this has {list(item)}.")
            rules.append(Rule(self.entries(item, "when"), self.entries(item, "set")))
        return rules

    def _axes(self) -> dict[str, Axis]:
        grid, axes = self._mapping(self.document, "grid"), dict[str, Axis]()
        for name in grid:
            for axis in self._axes_named(grid, name):
                if axis.name in axes:
                    first = axes[axis.name].origin
                    raise axis.origin.error(f"{axis.name} is given twice, first at {first}.")
                axes[axis.name] = axis
        return axes

    def _axes_named(self, grid: Mapping, name: str) -> Iterator[Axis]:
        value = grid[name]
        if not isinstance(value, Mapping):
            leaves = [self._entry(grid, name, name)]
        elif name in SECTION_NAMES and not any(isinstance(v, Mapping) for v in value.values()):
            leaves = list(self._leaves(value, f"{name}."))
        else:
            self.removed |= {
                ("grid", name, it): value.origins[it] for it in value if value[it] is None
            }
            points = [(it, self.entries(value, it)) for it in value if value[it] is not None]
            yield Axis(name, grid.origins[name], points, bundled=True)
            return
        for leaf in leaves:
            values: Any = leaf.value
            if values is None:
                self.removed["grid", leaf.key] = leaf.origin
            else:
                yield list_axis(leaf if isinstance(values, list) else replace(leaf, value=[values]))
