import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_folder():
    if "PGMX_DATA" not in os.environ:
        pytest.skip("PGMX_DATA does not name the folder of public data")
    return Path(os.environ["PGMX_DATA"])
