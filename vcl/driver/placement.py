"""What the dispatcher asks of the place where steps run."""

from abc import ABC, abstractmethod

from vcl.store.records import Step
from vcl.worker.job import Allocation


class Placement(ABC):
    slots = 1
    """How many steps can run at once."""

    @abstractmethod
    def allocate(self, step: Step) -> Allocation: ...

    def room_for(self, allocation: Allocation) -> int:
        """How many steps of this size can run at once."""
        return 1

    def fits_elsewhere(self, allocation: Allocation) -> bool:
        """Whether a step can run on other nodes than those that it avoids."""
        return False

    def for_workers(self, step: Step) -> Step:
        return step
