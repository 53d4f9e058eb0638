"""`python housekeeper.py STORE TARGET` prunes all it can and copies, until its input is closed."""

import select
import sys

from tests.maintenance.stores import succeed
from vcl.planning.stored import stored_names
from vcl.store.store import Store

if __name__ == "__main__":
    store, target = Store(sys.argv[1]), sys.argv[2]
    while not select.select([sys.stdin], [], [], 0.2)[0]:
        succeed("store", "prune", "--weights", "--features", "--older-than=0", "--yes", store=store)
        if names := stored_names(store):
            succeed("store", "copy", *names, "--to", target, store=store)
        print("round", flush=True)
