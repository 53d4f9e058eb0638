"""What `vcl submit` needs of any kind of cluster."""

from abc import ABC, abstractmethod

from vcl.cluster.bundle import ACCEPTED, REFUSED, Request
from vcl.errors import InputError
from vcl.tune.capacity import Capacity


class Target(ABC):
    capacity: Capacity | None = None
    """The resources that its config declares, if it does."""
    may_share_folders: bool = True
    """Whether its nodes could have a folder of this machine mounted."""
    shares_all_folders: bool = False
    """Whether they are taken to have every folder of this machine, as on Slurm."""
    reaches_hub: bool = True
    can_attach: bool = True

    def check_reachable(self) -> None:  # noqa: B027
        """Raise what can be told at once, before anything is stored."""

    @abstractmethod
    def preview(self, request: Request) -> str:
        """What `--dry-run` prints: the script, commands or manifest. It asks no cluster."""

    @abstractmethod
    def prepare(self, request: Request) -> None:
        """Start the cluster if need be, and raise whatever its head refuses."""

    @abstractmethod
    def launch(self, request: Request) -> dict[str, str]:
        """Start the run, detached. Returns commands for later, by what they do."""

    def run_attached(self, request: Request) -> bool:
        """Run with the output shown here, and say whether all went well."""
        raise NotImplementedError

    def shutdown_hint(self) -> dict[str, str]:
        return {}


def read_verdict(output: str, cluster: str) -> None:
    """Raises unless the launch script, whose output this holds, accepted its request."""
    output = output.replace("\r", "")
    if REFUSED in output:
        raise InputError(output.rpartition(REFUSED)[2].partition("\n")[0])
    if ACCEPTED not in output:
        raise InputError(f"The head of {cluster} could not check the sweep:\n{tail(output)}")


def tail(output: str) -> str:
    return "\n".join(output.strip().splitlines()[-12:])
