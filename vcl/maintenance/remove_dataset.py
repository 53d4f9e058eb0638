"""`vcl data remove`: frees a data set's name, and deletes no video and nothing a result needs."""

from vcl.data import manifests
from vcl.data.shapes.actions import is_shapes
from vcl.errors import InputError, did_you_mean
from vcl.maintenance.activity import begun_steps, running_ids
from vcl.planning.stored import stored_plans
from vcl.store import paths
from vcl.store.store import Store, is_valid_name


class DatasetRemoval:
    """Making one deletes nothing."""

    def __init__(self, store: Store, name: str) -> None:
        store.check_exists()
        if is_shapes(name):
            raise InputError(f"{name} is built in, so it cannot be removed.")
        if "@" in name:
            whole = name.partition("@")[0]
            raise InputError(f"A data set is removed with all its versions. Name it as {whole}.")
        self._store, self._name = store, name
        self._sweeps: dict[str, set[str]] = {}
        """The steps that read it, by stored sweep."""
        for plan in stored_plans(store):
            steps = {it.id for it in plan.steps.values() if self._is_named(it.dataset)}
            if steps or (plan.search and self._is_named(plan.search.base.get("data.name", ""))):
                self._sweeps.setdefault(plan.name, set()).update(steps)
        self._versions = manifests.versions(store, name) if is_valid_name(name) else []
        self._paths = self._to_delete() if is_valid_name(name) else []
        if not (self._versions or self._paths):
            hint = did_you_mean(name, manifests.stored_names(store))
            raise InputError(f"The store {store.url} has no data set {name}.{hint}")

    def describe(self) -> str:
        versions = ", ".join(f"{self._name}@{it}" for it in self._versions)
        first = f"To remove: {versions or 'what is left of an import'}. The videos stay."
        if versions:
            first += " Their features stay until `vcl store prune --unused-features`."
        if not self._sweeps:
            return f"{first}\nNo stored sweep depends on it, so its records are deleted."
        names = "".join(f"  {name}\n" for name in self._sweeps)
        return (
            f"{first}\nIts records are kept, hidden, for the results of these stored sweeps:\n"
            f"{names}Sweep files and searches that name {self._name} need it added again."
        )

    def carry_out(self) -> None:
        store, name, running = self._store, self._name, running_ids(self._store)
        busy = {step.id for step in begun_steps(store, running) if self._is_named(step.dataset)}
        if busy := busy.union(*(running & steps for steps in self._sweeps.values())):
            raise InputError(
                f"The step {min(busy)} is running on {name}. Let it finish, or use vcl cancel."
            )
        # Oldest first, so that the name never means an older version on the way.
        for version in self._versions:
            store.files.create(paths.dataset_removed(name, version), b"")
        for path in self._paths:
            store.files.delete(path)

    def _is_named(self, reference: str) -> bool:
        return reference.partition("@")[0] == self._name

    def _to_delete(self) -> list[str]:
        """Versions come before the rows that they name. A user's own files are not among them."""
        files, folder = self._store.files, paths.dataset_folder(self._name)
        places = [(paths.import_folder(self._name), paths.IMPORT_PAGE_NAME)]
        if not self._sweeps:
            places += [(folder, paths.VERSION_NAME), (folder, paths.ROWS_NAME)]
        return [path for place, pattern in places for path in files.paths(place, "", pattern)]
