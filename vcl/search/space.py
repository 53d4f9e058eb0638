"""Reads a sweep's `search` block."""

from typing import Any, get_args

from vcl.config.section import OptIn, marks
from vcl.config.settings import EvalSettings
from vcl.errors import did_you_mean
from vcl.planning.plan import Distribution, Search, Spread
from vcl.planning.sweep import KeyValue, KeyValues, Rule, Sweep
from vcl.planning.yaml_reader import Origin
from vcl.protocols.registry import PROTOCOLS

MAX_TRIALS = 10_000
_SEARCHABLE = [protocol for protocol in PROTOCOLS.values() if protocol.searchable]
_CHOICES: dict[str, tuple[Any, ...]] = {
    "sampler": ("random", "optuna"),
    "scheduler": (None, "asha"),
    "metric": tuple({it.name: None for protocol in _SEARCHABLE for it in protocol.metrics}),
}


def read_search(sweep: Sweep, seeds: list[int]) -> Search:
    origin = next(iter(sweep.search.values())).origin
    if sweep.axes:
        raise origin.error(
            f"a sweep has a search or a grid, and this has the axis {next(iter(sweep.axes))} too. "
            "`grid: null` removes an extended file's."
        )
    space, options = {}, {}
    for key, entry in sweep.search.items():
        if key.startswith("space."):
            setting, distribution = _distribution(entry)
            space[setting] = distribution
        else:
            options[key] = _option(entry)
    if not space or "trials" not in options:
        raise origin.error(
            "a search needs a space and a number of trials, as in "
            "{space: {method.alpha: {loguniform: [0.01, 2]}}, trials: 30}."
        )
    return Search(space=space, seeds=seeds, **options)


def with_recipe(search: Search, sweep: Sweep, files: dict[str, Any]) -> Search:
    """The search with all it takes to resolve its trials, so that it needs the sweep file no more.

    `files` has the absolute form of each file that the sweep names.
    """

    def values(entries: KeyValues) -> dict[str, Any]:
        return {key: entry.value for key, entry in entries.items()}

    rules = [(values(rule.when), values(rule.set)) for rule in sweep.rules or []]
    return search.model_copy(update={"base": values(sweep.base) | files, "rules": rules})


def recipe_of(search: Search, name: str) -> Sweep:
    def entries(values: dict[str, Any]) -> KeyValues:
        return {key: KeyValue(key, it, Origin(name), inherited=True) for key, it in values.items()}

    rules = [Rule(entries(when), entries(settings)) for when, settings in search.rules]
    seeds = KeyValue("seeds", search.seeds, Origin(name))
    return Sweep(
        name, base=entries(search.base), rules=rules, seeds=seeds, pinned_dataset=search.dataset
    )


def _option(entry: KeyValue) -> Any:
    key, value = entry.key, entry.value
    if key == "trials":
        if type(value) is not int or not 1 <= value <= MAX_TRIALS:
            raise entry.origin.error(
                f"search.trials is {value}, but should be 1 to {MAX_TRIALS:,}."
            )
    elif key not in _CHOICES:
        known = ["space", "trials", *_CHOICES]
        hint = did_you_mean(key, known) or f" It has {', '.join(known)}."
        raise entry.origin.error(f"a search has no {key}.{hint}")
    elif value not in _CHOICES[key]:
        allowed = " or ".join(it or "null" for it in _CHOICES[key])
        raise entry.origin.error(f"search.{key} is {value}, but should be {allowed}.")
    return value


def _distribution(entry: KeyValue) -> tuple[str, Distribution]:
    key, _, spread = entry.key.removeprefix("space.").rpartition(".")
    values, spreads = entry.value, get_args(Spread)
    if spread not in spreads or not isinstance(values, list) or not values:
        raise entry.origin.error(
            f"{entry.key.removeprefix('space.')} should be one of {', '.join(spreads)} with a "
            "list, as in {loguniform: [0.01, 2]} or {choice: [2, 4, 8]}."
        )
    if _is_unsearchable(key):
        raise entry.origin.error(f"{key} sets how trials are scored or run, so it is not searched.")
    if spread != "choice":
        kinds = (int,) if spread == "integer" else (int, float)
        numeric = len(values) == 2 and all(type(value) in kinds for value in values)
        if not numeric or values[0] >= values[1] or (spread == "loguniform" and values[0] <= 0):
            need = {"integer": ", both whole", "loguniform": ", both above 0"}.get(spread, "")
            raise entry.origin.error(f"{spread} takes [low, high]{need}, not {values}.")
    return key, Distribution.model_validate({"spread": spread, "values": values})


def _is_unsearchable(key: str) -> bool:
    """What is measured and how. The only `eval` settings of the method are those it opts into."""
    section, _, field = key.partition(".")
    measuring = section in ("eval", "resources") and field not in marks(EvalSettings, OptIn)
    return measuring or any(key in protocol.test_keys for protocol in PROTOCOLS.values())
