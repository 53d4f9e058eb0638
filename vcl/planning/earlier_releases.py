"""Reads what the results of the first two releases do not record: their code and precision.

Their markers have no `code`, but a hash of the method's text, which a comment changes too.
"""

import contextlib
import re
from collections.abc import Callable, Hashable
from pathlib import PurePosixPath

from vcl.backbones.audit import audit_backbone
from vcl.backbones.catalog import Catalog
from vcl.config.code import code_digest
from vcl.data.catalog import count_unchecked_reads, open_dataset
from vcl.data.deep_frames import has_deep_frames
from vcl.data.moves import locate_dataset
from vcl.data.pools import class_split_pool
from vcl.errors import InputError
from vcl.methods.version import MethodVersion
from vcl.protocols.registry import protocol_named
from vcl.store.attempt import Attempt
from vcl.store.records import CodeVersion, Marker, Provenance, Step
from vcl.store.store import Store

_RELEASED_TEXTS = {
    *("0d1e13c96080", "f24d536146d4", "0bdbb4451b82", "27e75117230f", "655f45e32b71"),
    *("ae55dffb098f", "1a7478010b18", "f6d90fbb4555", "10e8a8f08ad1", "76e075e44e2e"),
    *("7b7be52a4505", "e26e25930949"),
    *("3f0a570fba43", "13d8544ec82a", "ae748a1f27cd", "e611b5ee5595", "ef61a6684a80"),
    *("fc9f429525f4", "64f1eaacba2d", "999560290afa", "87a1026d3fa8", "1f33b60ad479"),
    *("77a5df2be73d", "18ae40acb38e", "b0ff02317dcd"),
}
"""The `source_hash` of each method as they shipped it."""
_REVISIONS = {"ridge": 2}
"""Theirs, where it was not 1."""
_TEST_METHODS = re.compile(r"def (predict|prototypes|score)\(")
_WITHOUT_BF16 = re.compile(r"\b(T4|V100\w*|P100|P40?|GTX|RTX 20\d\d|Quadro|TITAN)\b")


def precision_of(marker: Marker) -> str:
    """What `auto` meant for it."""
    if marker.precision:
        return marker.precision
    if not marker.gpus:
        return "fp32"
    return "fp16" if _WITHOUT_BF16.search(marker.hardware) else "bf16"


class EarlierResults:
    """It reads the store once for each version of a method, and for each set of videos."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._faults: dict[Hashable, str | None] = {}

    def fault(self, step: Step, marker: Marker) -> str | None:
        """A mistake of its release that the result may rest on."""
        checks: dict[Hashable, Callable[[Marker], str | None]] = {
            ("weights", step.weights): lambda _: self.misread_backbone(step),
            ("depth", step.dataset): lambda _: self._blank_frames(step.dataset),
        }
        # Only the first release wrote no checksums.
        if not marker.checksums:
            checks["frames", step.data_hash] = self._unchecked_frames
        if step.kind == "evaluate" and protocol_named(step.settings["protocol"]).needs_examples:
            checks["copies", step.data_hash] = lambda _: self._copies_in_episodes(step)
        if step.kind == "train" and marker.source_hash not in _RELEASED_TEXTS:
            checks["overrides", marker.source_hash] = self._ignored_overrides
        for key, check in checks.items():
            if key not in self._faults:
                self._faults[key] = check(marker)
        return next(filter(None, map(self._faults.get, checks)), None)

    def misread_backbone(self, step: Step) -> str | None:
        return audit_backbone(step, Catalog(self._store))

    def has_code(self, made: Marker | Provenance, method: MethodVersion) -> bool:
        """Whether this version of the method made it, in any release."""
        if made.code is None and made.source_hash == method.text_hash:
            return _is_as_released(method.code)
        return self._matches(made, method.code)

    def have_same_code(self, made: Marker | Provenance, other: Marker) -> bool:
        if made.source_hash == other.source_hash:
            return True
        if other.code:
            return self._matches(made, other.code)
        if made.code:
            return self._matches(other, made.code)
        if {made.source_hash, other.source_hash} <= _RELEASED_TEXTS:
            return True
        return self._stored_digests(made) == self._stored_digests(other) != set()

    def _matches(self, made: Marker | Provenance, code: CodeVersion) -> bool:
        if made.code:
            return made.code == code
        if not _is_as_released(code):
            return False
        if not code.own:
            return made.source_hash in _RELEASED_TEXTS
        # The stored files may include a backbone's.
        return set(code.own) <= self._stored_digests(made)

    def _stored_digests(self, made: Marker | Provenance) -> set[str]:
        return set(map(code_digest, self._stored_sources(made)))

    def _stored_sources(self, made: Marker | Provenance) -> list[str]:
        """A plug-in's files. The first release kept no copies."""
        provenance = self._provenance(made) if isinstance(made, Marker) else made
        paths = map(PurePosixPath, provenance.sources)
        return [self._store.read(str(path), bytes.decode, path.parent.name) for path in paths]

    def _ignored_overrides(self, marker: Marker) -> str | None:
        source = "".join(self._stored_sources(marker))
        inherits_training = "method_spec(" in source and "def stages(" not in source
        if inherits_training and (override := _TEST_METHODS.search(source)):
            return f"an earlier release trained this variant without its own {override[1]}"
        return None

    def _blank_frames(self, reference: str) -> str | None:
        with contextlib.suppress(InputError):  # A table can do without a damaged manifest.
            if has_deep_frames(locate_dataset(self._store, reference)):
                return "an earlier release read its depth or thermal frames as blank"
        return None

    def _copies_in_episodes(self, step: Step) -> str | None:
        with contextlib.suppress(InputError):
            dataset = open_dataset(self._store, step.dataset)
            pool = class_split_pool(dataset, step.settings["eval.split"])
            if pool.without_copies is not pool:
                return "an earlier release let a query meet its own copy as a support"
        return None

    def _unchecked_frames(self, marker: Marker) -> str | None:
        try:
            count = count_unchecked_reads(self._store, self._provenance(marker).step.dataset)
        except InputError:
            return "the first release made it, from videos whose records are gone"
        return f"the first release may have misread {count:,} of its videos" if count else None

    def _provenance(self, marker: Marker) -> Provenance:
        return Attempt.of(self._store, marker).read_provenance()


def _is_as_released(code: CodeVersion) -> bool:
    """Whether vcl's part in it computes what it did then."""
    revised = (revision != _REVISIONS.get(name, 1) for name, revision in code.bases.items())
    return not code.edits and not any(revised)
