import os
from pathlib import Path

import pytest

from tests.support import example_network, sample


@pytest.fixture(scope="session")
def data_folder():
    if "PGMX_DATA" not in os.environ:
        pytest.skip("PGMX_DATA does not name the folder of public data")
    return Path(os.environ["PGMX_DATA"])


@pytest.fixture(scope="session")
def alarm():
    return example_network("alarm")


@pytest.fixture(scope="session")
def alarm_rows(alarm):
    return sample(alarm, 5000, seed=0)


@pytest.fixture(scope="session")
def asia_rows():
    return sample(example_network("asia"), 3000, seed=0)


@pytest.fixture
def instant_bars(monkeypatch):
    """Even quick work draws its progress bar."""
    monkeypatch.setattr("pgmx._running._BAR_DELAY", 0)


@pytest.fixture
def small_blocks(monkeypatch):
    """Call it to make small inputs span many blocks, as large ones do."""
    return lambda n_cells=64: monkeypatch.setattr("pgmx._memory.BLOCK_CELLS", n_cells)
