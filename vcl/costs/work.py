"""Amounts of work, and what one step costs."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Work:
    flop: float = 0.0
    seconds: float = 0.0

    def __add__(self, other: "Work") -> "Work":
        return Work(self.flop + other.flop, self.seconds + other.seconds)

    def __sub__(self, other: "Work") -> "Work":
        return self + other * -1

    def __mul__(self, factor: float) -> "Work":
        return Work(self.flop * factor, self.seconds * factor)


@dataclass(frozen=True)
class Cached:
    """Clips or features, which are made once for all the steps that read them."""

    work: Work
    size: float
    """In bytes."""

    def __mul__(self, videos: float) -> "Cached":
        return Cached(self.work * videos, self.size * videos)


Entries = dict[str, Cached]


@dataclass
class StepCost:
    work: Work = Work()
    """Without that of filling the cache."""
    shared: Entries = field(default_factory=dict)
    """What any step with the same key finds in the cache."""
    of_parent: Entries = field(default_factory=dict)
    """What only the evaluations of the same training find there."""
    stages: list[tuple[str, tuple[str, ...], Work]] = field(default_factory=list)
    """Those that trainings may share: the name, the ignored settings, and work beyond `work`."""
    store_bytes: float = 0.0
    peak_bytes: float = 0.0
    fits: bool = True
    checkpointing: bool = False

    def with_counts(self, counted: "StepCost") -> "StepCost":
        """A timed cost with the flop that a clock cannot tell, and on a CPU the memory."""

        def merged(timed: Entries, counts: Entries) -> Entries:
            return {
                key: replace(it, work=it.work + counts[key].work) if key in counts else it
                for key, it in timed.items()
            }

        return replace(
            self,
            work=self.work + counted.work,
            shared=merged(self.shared, counted.shared),
            of_parent=merged(self.of_parent, counted.of_parent),
            stages=[
                (name, ignores, work + count)
                for (name, ignores, work), (*_, count) in zip(
                    self.stages, counted.stages, strict=True
                )
            ],
            peak_bytes=self.peak_bytes or counted.peak_bytes,
        )
