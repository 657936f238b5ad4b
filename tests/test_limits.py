"""Refusals come before the memory is spent, Ctrl-C gets through, and start-up is light."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from pgmx.kernels.compiling import kernel

ROOT = Path(__file__).parents[1]

PAST_THE_LIMITS = """
import resource
import numpy as np, pandas as pd, psutil
from pgmpy.base import DAG
from scipy import sparse
from sklearn.dummy import DummyClassifier
from pgmx.classifiers import FGFMClassifier, FLPClassifier
from pgmx.datasets import make_label_factors
from pgmx.estimators import H2PC, ILFCompo
from pgmx.models import FactorizedModel

codes = np.random.default_rng(0).integers(100, size=(2_000, 6))
many_states = pd.DataFrame(codes, columns=list("abcdef"))
wide = pd.DataFrame(np.zeros((2, 20_001), dtype=np.int8))
wide_numbers = pd.DataFrame(np.random.default_rng(0).random((3, 5_001)))
X, Y, truth = make_label_factors(50, (1, 80))
model = FactorizedModel([["y0"]], DummyClassifier(), n_jobs=1).fit(X, Y[["y0"]])
million = np.zeros((10**6, 1))
cap = psutil.Process().memory_info().vms + 300 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for attempt in (
    lambda: H2PC(pd.DataFrame({"code": range(10_001)}), discrete=["code"]),
    lambda: H2PC(wide),
    lambda: H2PC(wide_numbers).estimate(),
    lambda: H2PC(many_states).to_bayesian_network(DAG([(p, "f") for p in "abcde"])),
    lambda: ILFCompo.from_xy(million, sparse.eye(10**6)),
    lambda: ILFCompo.from_xy(sparse.eye(2_000, 10**6, format="csr"), codes[:, :2] % 2).estimate(),
    lambda: truth.to_bayesian_network(X.join(Y)),
    lambda: FLPClassifier().fit(million, sparse.eye(10**6, 1_000)),
    lambda: FGFMClassifier().fit(million[:40_000], sparse.eye(40_000, 6_000)),
    lambda: model.sample(X, 10**9),
    lambda: model.top_k(X, 10**8),
):
    try:
        attempt()
    except ValueError as refusal:
        print(refusal)
"""


def start(script):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-uc", script], text=True, cwd=ROOT, **pipes)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_refusals_fit_under_a_memory_cap():
    printed, errors = start(PAST_THE_LIMITS).communicate()
    causes = ["'code' has 10,001 states", "20,001 columns", "5,001", "'f' would have 5 parents"]
    causes += ["1,000,000 labels", "2,000 rows and 1,000,002 columns", "factor of 'y1'"]
    causes += ["is 1,000,000,000,", "6,000 labels", "is 50,000,000,000,", "limit of 100,000"]
    assert len(printed.splitlines()) == len(causes), errors
    for cause, refusal in zip(causes, printed.splitlines(), strict=True):
        assert cause in refusal


LONG_RUN = """
import signal
import numpy as np, pandas as pd
from pgmx.estimators import H2PC, bootstrap_edges

signal.signal(signal.SIGINT, signal.default_int_handler)
table = pd.DataFrame(np.random.default_rng(0).integers(3, size=(3_000, 60)).cumsum(axis=1) // 4)
table = table.astype("category")
H2PC(table[:50]).estimate(show_progress=False)
bootstrap_edges(table, 100_000, n_jobs=2)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGINT to send")
def test_ctrl_c_ends_a_run_of_hours():
    with start(LONG_RUN) as process:
        try:
            # The bar appears after a delay, so its first count depends on the machine's speed.
            assert any(re.search(r" [1-9]\d*/100000", line) for line in process.stderr)
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


def test_importing_pgmx_loads_nothing_heavy():
    script = "import sys, pgmx; print({'numpy', 'numba', 'pandas', 'pgmpy'} & set(sys.modules))"
    assert start(script).communicate()[0].strip() == "set()"


def test_a_kernel_works_where_its_cache_has_no_home():
    """numba finds no folder for a function without a file, as in a read-only install."""
    assert kernel(eval("lambda x: x + 1"))(1) == 2
