"""Makes a store whole again by setting records aside. Nothing is deleted."""

from collections.abc import Sequence
from datetime import UTC, datetime

from vcl.maintenance.check import Damage
from vcl.store.store import Store


def set_aside_damage(store: Store, damage: Sequence[Damage]) -> str:
    """Returns the URL of the folder that now holds them."""
    folder = f"damaged/{datetime.now(UTC):%Y%m%dT%H%M%S%f}"
    # Oldest generations first, so that an interrupted repair brings none of them back.
    paths = {path for each in damage for path in each.to_set_aside}
    for path in sorted(paths, key=lambda path: (len(path), path)):
        store.files.write(f"{folder}/{path}", store.files.read(path))
        store.files.delete(path)
    return f"{store.url}/{folder}"
