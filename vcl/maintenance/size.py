"""`vcl store size`: what takes the space."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from rich.filesize import decimal

from vcl.maintenance.inventory import Inventory, StoredFile, total_size
from vcl.maintenance.stored_features import is_shard
from vcl.planning.stored import stored_plans
from vcl.report.tables.text import TextCell, TextTable
from vcl.store.store import Store


def size_tables(store: Store) -> list[TextTable]:
    inventory, kinds = Inventory(store), defaultdict(list)
    for file in inventory.files:
        kinds[file.kind].append(file)
    return [files_table(store.url, "Kind", kinds), _by_sweep(store, inventory)]


def files_table(title: str, heading: str, groups: Mapping[str, Sequence[StoredFile]]) -> TextTable:
    """The largest group comes first, and the total last."""
    ordered = sorted(groups.items(), key=lambda group: -total_size(group[1]))
    ordered.append(("Total", [file for files in groups.values() for file in files]))
    rows = [_row(name, f"{len(files):,}", decimal(total_size(files))) for name, files in ordered]
    return TextTable(title, [heading, "Files", "Size"], rows, row_axes=1)


def _by_sweep(store: Store, inventory: Inventory) -> TextTable:
    steps: dict[str, set[str]] = defaultdict(set)
    for plan in stored_plans(store):
        steps[plan.name] |= plan.steps.keys()
    sweep_counts = Counter(step_id for step_ids in steps.values() for step_id in step_ids)
    if shards := set(filter(is_shard, inventory.attempts)):
        steps["(features, for all sweeps)"] = shards
    if others := inventory.attempts.keys() - sweep_counts.keys() - shards:
        steps["(in no stored sweep)"] = others

    def sizes(step_ids: Iterable[str]) -> tuple[int, int, int]:
        files = inventory.of_steps(step_ids)
        weights = (file for file in files if file.kind == "Weights")
        own = inventory.of_steps(it for it in step_ids if sweep_counts[it] < 2)
        return total_size(files), total_size(weights), total_size(own)

    ordered = sorted(((sizes(step_ids), name) for name, step_ids in steps.items()), reverse=True)
    rows = [_row(name, *map(decimal, figures)) for figures, name in ordered]
    notes = ["A step that sweeps share counts for each of them."]
    return TextTable("", ["Sweep", "Size", "Weights", "Not shared"], rows, notes, row_axes=1)


def _row(*texts: str) -> list[TextCell]:
    return [TextCell(text) for text in texts]
