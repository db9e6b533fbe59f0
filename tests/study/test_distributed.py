"""The analysis stages on a real dask scheduler with two worker processes, on loopback."""

import shutil
import threading
import time

import pandas as pd
import pytest
from distributed import LocalCluster
from support import layouts, studies

from cbm_audit import InputError
from cbm_audit.core import parallel
from cbm_audit.training import sources


def test_a_cluster_gives_the_local_tables_even_when_a_worker_is_killed(here, monkeypatch):
    layouts.own_images(200)
    config = studies.own_study(
        seeds=[0, 1, 2], models={"pcbm": {"method": "pcbm", "source": "task"}}, head={"lam": 0.01}
    )
    config["experiments"] |= {
        "table": {"kind": "faithfulness"},
        "random": {"kind": "random_baseline", "sizes": [2, 4, 8]},
    }
    root = studies.run_here(config, until="collect_tables")
    expected = {path.name: pd.read_csv(path) for path in (root / "tables").glob("*.csv")}
    for folder in ("models", "experiments", "tables"):
        shutil.rmtree(root / folder)
    monkeypatch.setattr(sources, "IN_MEMORY_CELLS", 0)  # so that workers read the store themselves
    monkeypatch.setattr(parallel, "BLOCK_CELLS", 1)
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        victim, interrupted = cluster.workers[0], []

        def kill_when_busy():
            state, deadline = cluster.scheduler.workers[victim.worker_address], time.monotonic() + 60
            while not state.processing and time.monotonic() < deadline:
                time.sleep(0.001)
            interrupted.append(len(state.processing))
            victim.process.process._process.kill()

        threading.Thread(target=kill_when_busy, daemon=True).start()
        config["runtime"]["scheduler"] = cluster.scheduler_address
        studies.run_here(config, until="collect_tables", threads=2)
        assert interrupted[0] > 0
        assert cluster.scheduler.n_tasks > 40
    for name, table in expected.items():
        pd.testing.assert_frame_equal(pd.read_csv(root / "tables" / name), table, atol=1e-4, obj=name)


def test_a_scheduler_that_is_gone_is_a_clear_error(monkeypatch):
    import distributed

    def refuse(address, timeout):
        raise OSError("Timed out")

    monkeypatch.setattr(distributed, "Client", refuse)
    with (
        pytest.raises(InputError, match="No dask scheduler answers at tcp://127.0.0.1:1"),
        parallel.workers(1, "tcp://127.0.0.1:1"),
    ):
        pass
