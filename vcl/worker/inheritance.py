"""What a worker takes over from the driver."""

import os
import sys
from dataclasses import dataclass, field
from typing import Self

from vcl.credentials import adopt_credentials, known_credentials
from vcl.environment import working_folders
from vcl.worker.family import leave_forks_terminable
from vcl.worker.job import Job


@dataclass(frozen=True)
class Inheritance:
    """It travels apart from the job, since Tune writes a trial's config to disk."""

    credentials: tuple[str, ...] = field(repr=False)
    variables: dict[str, str] = field(repr=False)
    working_folders: list[str]

    @classmethod
    def of_driver(cls, **variables: str) -> Self:
        return cls(known_credentials(), variables, list(map(os.path.abspath, working_folders())))

    def adopt(self, job: Job) -> None:
        adopt_credentials(self.credentials)
        os.environ.update(self.variables)
        leave_forks_terminable()
        # Only the user's own code imports from them.
        if job.run.code:
            sys.path[:0] = [folder for folder in self.working_folders if folder not in sys.path]
