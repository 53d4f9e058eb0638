"""Makes a store whole again by setting records aside. Nothing is deleted."""

from collections.abc import Sequence

from vcl.maintenance.check import Damage
from vcl.store import paths
from vcl.store.store import Store


def set_aside_damage(store: Store, damage: Sequence[Damage]) -> str:
    """Returns the URL of the folder that now holds them."""
    folder = paths.new_damage_folder()
    # Oldest generations first, so that an interrupted repair brings none of them back.
    affected = {path for each in damage for path in each.to_set_aside}
    for path in sorted(affected, key=lambda path: (len(path), path)):
        store.files.write(f"{folder}/{path}", store.files.read(path))
        store.files.delete(path)
    return f"{store.url}/{folder}"
