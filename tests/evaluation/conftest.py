import numpy as np
import pytest

from daq.exchange.cmapss import import_cmapss
from daq.store.store import Store
from prognostics.lives.fleet import read_fleet


def add_units(store, prefix, lengths, *, seen=1.0, duties=None):
    """Two sensors drift over a unit's last 40 cycles, one follows its duty, and 18 are constant.

    A unit has failed if all of its life was `seen`.
    """
    random, rows = np.random.default_rng(len(lengths)), []
    for number, length in enumerate(lengths, 1):
        cycle = np.arange(1, int(seen * length) + 1)
        table = np.ones((len(cycle), 26))
        table[:, 0], table[:, 1], table[:, 2] = number, cycle, duties[number - 1] if duties else 0
        wear = np.exp((cycle - length) / 15)
        table[:, 5:8] = 50 + np.c_[8 * wear, -5 * wear, table[:, 2]]
        table[:, 5:8] += random.normal(0, 0.2, (len(cycle), 3))
        rows.append(table)
    path = store.root.with_name(f"{prefix}.txt")
    np.savetxt(path, np.concatenate(rows), "%g")
    import_cmapss(store, path, prefix=prefix, failed=seen == 1)
    return store


@pytest.fixture(name="add_units")
def _add_units():
    return add_units


@pytest.fixture(scope="session")
def fleet_store(tmp_path_factory):
    """F1 to F15 failed, the last five at a higher duty. OLD1 is nearly worn out; NEW1 is not."""
    store = Store(tmp_path_factory.mktemp("fleet") / "runs")
    lengths = np.random.default_rng(0).permutation(np.arange(70, 145, 5))
    add_units(store, "F", lengths, duties=[0] * 10 + [10] * 5)
    add_units(store, "OLD", [100], seen=0.95)
    return add_units(store, "NEW", [130], seen=0.3)


@pytest.fixture(scope="session")
def fleet(fleet_store):
    return read_fleet(fleet_store)
