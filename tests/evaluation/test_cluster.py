import socket

import pytest

from daq.errors import DeviceError
from prognostics.evaluation import parallel
from prognostics.evaluation.design import Design
from prognostics.evaluation.study import evaluate
from tools.benchmarks.loopback_cluster import kill_a_busy_worker, loopback_cluster


def test_a_cluster_that_loses_a_worker_gives_the_local_figures(fleet, tmp_path):
    design, killed = Design(("xgboost",), folds=2, seeds=(0, 1), nested=False), []
    with loopback_cluster(tmp_path) as cluster:

        def on_progress(fraction):
            if not killed:
                killed.append(kill_a_busy_worker(cluster))

        remote = evaluate(fleet, design, scheduler=cluster.address, progress=on_progress)
    local = evaluate(fleet, design, workers=1)
    assert killed[0].returncode == -9
    assert remote.trials.equals(local.trials)
    assert repr(remote.as_json()) == repr(local.as_json())


def test_a_scheduler_that_does_not_answer_is_named(fleet, monkeypatch):
    monkeypatch.setattr(parallel, "_CONNECT_S", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(DeviceError, match=f"No Dask scheduler answers at {address}"):
            evaluate(fleet, Design(("age",)), scheduler=address)
