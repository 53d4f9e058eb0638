"""Optuna's samplers and its ASHA, each given a study that is rebuilt from the store."""

from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from vcl.planning.plan import Distribution, Search
from vcl.protocols.registry import METRICS

REDUCTION = 3

optuna.logging.set_verbosity(optuna.logging.ERROR)


def suggest(
    search: Search, scored: Sequence[tuple[dict[str, Any], float | dict[int, float]]], seed: int
) -> dict[str, Any]:
    """`scored` has earlier trials' values, with a score, or if stopped the scores by epoch."""
    sampler = (
        optuna.samplers.TPESampler(seed=seed, n_startup_trials=min(10, max(2, search.trials // 3)))
        if search.sampler == "optuna"
        else optuna.samplers.RandomSampler(seed)
    )
    study = optuna.create_study(
        sampler=sampler,
        direction="maximize" if METRICS[search.metric].direction > 0 else "minimize",
    )
    space = {key: _for_optuna(distribution) for key, distribution in search.space.items()}
    for values, score in scored:
        params = {
            key: it.values.index(values[key]) if it.spread == "choice" else values[key]
            for key, it in search.space.items()
        }
        outcome: dict[str, Any] = (
            {"state": optuna.trial.TrialState.PRUNED, "intermediate_values": score}
            if isinstance(score, dict)
            else {"value": score}
        )
        study.add_trial(optuna.trial.create_trial(params=params, distributions=space, **outcome))
    params = study.ask(space).params
    return {key: _from_optuna(it, params[key]) for key, it in search.space.items()}


def is_rung(epoch: int, epochs: int) -> bool:
    """Epochs 1, 3, 9 and so on, while at least half of the training is left to save."""
    return 2 * epoch <= epochs and epoch in (
        REDUCTION**power for power in range(epoch.bit_length())
    )


def should_stop(trial: int, rungs: Mapping[int, Mapping[int, float]]) -> bool:
    """Whether the trial's latest accuracy is outside the best third of those at that epoch."""
    pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=REDUCTION)
    study = optuna.create_study(direction="maximize", pruner=pruner)
    latest = max(rungs[trial])
    # Only this rung is replayed: each trial that reached it has passed the ones before.
    for number in sorted(rungs, key=lambda number: number == trial):
        if latest in rungs[number]:
            replayed = study.ask()
            replayed.report(rungs[number][latest], step=1)
            stop = replayed.should_prune()
    return bool(stop)


def _for_optuna(distribution: Distribution) -> BaseDistribution:
    values = distribution.values
    if distribution.spread == "choice":
        return CategoricalDistribution(range(len(values)))
    if distribution.spread == "integer":
        return IntDistribution(*values)
    return FloatDistribution(values[0], values[1], log=distribution.spread == "loguniform")


def _from_optuna(distribution: Distribution, value: Any) -> Any:
    if distribution.spread == "choice":
        return distribution.values[value]
    if distribution.spread == "integer":
        return value
    # Three digits can be typed into a sweep file, to name the very same training.
    rounded = float(f"{value:.3g}")
    return rounded if distribution.values[0] <= rounded <= distribution.values[1] else value
