"""A Tuner runs a command's steps, in reused actors. Its own state is disposable."""

import logging
import tempfile
from typing import Any, Protocol

from ray import tune
from ray.tune.search import Searcher

from vcl.environment import environment
from vcl.errors import InputError, StorageError
from vcl.tune.ray_internals import aws_keys_withheld
from vcl.tune.trial import run_trial, trial_resources
from vcl.worker.inheritance import Inheritance
from vcl.worker.job import WORKER_LOST, Job, StepResult

_TUNE_OPTIONS = {
    # The store has the curves, the results and the checkpoints.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    # The driver deals with Ctrl-C.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
}


class JobSource(Protocol):
    """The driver, as Tune sees it."""

    @property
    def needs_workers(self) -> bool: ...

    def poll(self) -> None: ...

    def next_job(self) -> Job | None: ...

    def advanced(self, job: Job, progress: float, detail: str, caching_seconds: float) -> None: ...

    def ended(self, job: Job, result: StepResult) -> None: ...


class _NotRestored:
    """Tune pickles its searcher and callbacks for a restore that is never asked of it."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class StepSearcher(_NotRestored, Searcher):
    """Suggests the next step whose parent has finished."""

    def __init__(self, jobs: JobSource) -> None:
        super().__init__()
        self._jobs = jobs

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        if not self._jobs.needs_workers:
            return Searcher.FINISHED
        job = self._jobs.next_job()
        return {"job": job} if job else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`Listener` deals with this, since only a callback is told why a trial died."""

    def save(self, checkpoint_path: str) -> None:
        """Nothing to save: the next run works out from the store what is missing."""

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "default") -> None:
        """As for `save`."""


class Listener(_NotRestored, tune.Callback):
    def __init__(self, jobs: JobSource) -> None:
        self._jobs = jobs

    def on_step_begin(self, iteration: int, trials: list[Any], **info: Any) -> None:
        self._jobs.poll()

    def on_trial_result(
        self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        job = trial.config["job"]
        if "step_result" in result:
            self._jobs.ended(job, result["step_result"])
        elif "progress" in result:
            self._jobs.advanced(job, *result["progress"])

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._jobs.ended(
            trial.config["job"], StepResult("interrupted", _why_lost(trial.get_error()))
        )


def run_on_tune(jobs: JobSource, slots: int, reuse_actors: bool) -> None:
    """`slots` caps the trials that run or wait, and so is what an autoscaler is asked for."""
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    with (
        tempfile.TemporaryDirectory(prefix="vcl-tune-", ignore_cleanup_errors=True) as folder,
        environment(**_TUNE_OPTIONS, TUNE_MAX_PENDING_TRIALS_PG=str(slots)),
        aws_keys_withheld() as aws_keys,
    ):
        trainable = tune.with_parameters(run_trial, inheritance=Inheritance.of_driver(**aws_keys))
        tuner = tune.Tuner(
            tune.with_resources(trainable, trial_resources),
            tune_config=tune.TuneConfig(
                search_alg=StepSearcher(jobs),
                num_samples=-1,
                max_concurrent_trials=slots,
                reuse_actors=reuse_actors,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="vcl", storage_path=folder, verbose=0, callbacks=[Listener(jobs)]
            ),
        )
        try:
            tuner.fit()
        except Exception as error:
            if cause := _our_cause(error):
                raise cause from None
            raise


def _our_cause(error: BaseException | None) -> BaseException | None:
    """Tune wraps what its searcher and callbacks raise."""
    while error and not isinstance(error, InputError | StorageError):
        error = error.__cause__ or error.__context__
    return error


def _why_lost(error: Exception | None) -> str:
    if "OutOfMemory" in type(error).__name__:
        return "its node ran out of memory. Raise resources.cpus, so that fewer steps share a node."
    if cause := getattr(error, "cause", None):
        return f"its worker raised {cause!r}."
    return WORKER_LOST.cause
