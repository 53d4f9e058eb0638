"""An import's decoding, spread over a Ray cluster."""

from collections.abc import Iterator, Sequence
from itertools import islice

from vcl.credentials import with_credentials
from vcl.data.probe import Footage, probe_videos
from vcl.data.video import Excluded, Video
from vcl.errors import InputError, StorageError
from vcl.tune.connection import connect

_CHUNK = 32
# Enough waiting tasks for the autoscaler to see the demand, and few enough to cost no memory.
_IN_FLIGHT = 512


def probe_on_cluster(
    root: str, paths: Sequence[str | Footage], *, address: str, time_limit: float
) -> Iterator[Video | Excluded]:
    """`probe_videos`, with a one-CPU task for each chunk. Ray repeats a task whose node is lost."""
    with connect(address):
        import ray

        task = ray.remote(num_cpus=1, max_retries=10)(_probe_chunk)
        root = with_credentials(root)
        chunks = (list(paths[start : start + _CHUNK]) for start in range(0, len(paths), _CHUNK))
        running = [task.remote(root, chunk, time_limit) for chunk in islice(chunks, _IN_FLIGHT)]
        try:
            while running:
                [finished], running = ray.wait(running)
                running += [task.remote(root, chunk, time_limit) for chunk in islice(chunks, 1)]
                yield from ray.get(finished)
        except ray.exceptions.RayTaskError as error:
            if not isinstance(error.cause, StorageError | InputError):
                raise
            raise StorageError(
                f"A worker of the cluster cannot read the videos. {error.cause}"
            ) from None
        finally:
            for unfinished in running:
                ray.cancel(unfinished)


def _probe_chunk(
    root: str, paths: list[str | Footage], time_limit: float
) -> list[Video | Excluded]:
    return list(probe_videos(root, paths, workers=1, time_limit=time_limit))
