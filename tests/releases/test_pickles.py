"""What a release stored opens in every later one, so never make a stored file again.

The files were written under the lowest versions of pandas and scikit-learn, since those libraries
read their older pickles but not their newer ones.
"""

import copy
import io
import lzma
import pickle
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest

from pgmx import _stored
from pgmx.models import LabelFactorization, MixedBayesianNetwork
from pgmx.structure_score import MixedScore
from tests.releases.objects import answers, with_more_kinds
from tests.releases.surface import PACKAGES

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RELEASES = {
    path.name.split(".")[0]: pickle.loads(lzma.decompress(path.read_bytes()))
    for path in sorted(Path(__file__).parent.glob("stored/objects-*"))
}
CASES = [(release, name) for release, stored in RELEASES.items() for name in stored["pickles"]]


def leaves(value):
    if isinstance(value, dict):
        value = [[key, value[key]] for key in sorted(value)]
    if isinstance(value, list):
        return [len(value), *(leaf for item in value for leaf in leaves(item))]
    return [value]


def assert_answers_as_stored(item, release, name):
    stored = RELEASES[release]
    found = answers(name, item, columns := pd.DataFrame(stored["columns"]))
    expected = leaves(stored["answers"][name])
    if name == "MixedScore":  # It stores a table and no fit, and scores by today's families.
        table = with_more_kinds(columns)[["age", "d", "a"]]
        expected = leaves(answers(name, MixedScore(table), columns))
    near = [pytest.approx(x, rel=1e-5, abs=1e-6) if isinstance(x, float) else x for x in expected]
    assert leaves(found) == near


class Reader(pickle.Unpickler):
    """Notes the modules that a pickle names."""

    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.modules = set()

    def find_class(self, module, name):
        self.modules.add(module)
        return super().find_class(module, name)


@pytest.mark.parametrize(("release", "name"), CASES)
def test_a_released_pickle_gives_the_answers_that_it_gave(release, name):
    assert_answers_as_stored(pickle.loads(RELEASES[release]["pickles"][name]), release, name)


@pytest.mark.parametrize(("release", "name"), CASES)
def test_a_new_pickle_has_a_version_and_names_nothing_internal(release, name, monkeypatch):
    item = pickle.loads(RELEASES[release]["pickles"][name])
    reader = Reader(data := pickle.dumps(copy.deepcopy(item)))
    assert_answers_as_stored(reader.load(), release, name)
    internal = ("pgmx.algorithms", "pgmx.kernels", "pgmx.data", "pgmx._migration")
    assert [module for module in reader.modules if module.startswith(internal)] == []
    if name not in ("network", "bootstrap"):  # These hold pgmpy's and pandas's state alone.
        monkeypatch.setattr(_stored, "FORMAT", _stored.FORMAT - 1)
        with pytest.raises(ValueError, match="newer pgmx"):
            pickle.loads(data)


def test_every_public_class_is_stored_in_the_versioned_format():
    packages = [import_module(f"pgmx.{name}") for name in PACKAGES.split()]
    public = [getattr(package, name) for package in packages for name in package.__all__]
    classes = [item for item in public if isinstance(item, type)]
    assert [cls for cls in classes if not issubclass(cls, _stored.Stored)] == []


@pytest.mark.parametrize("release", RELEASES)
def test_a_released_json_file_is_the_same_factorization(release):
    factorization = LabelFactorization.from_json(io.StringIO(RELEASES[release]["json"]))
    assert_answers_as_stored(factorization, release, "LabelFactorization")


@pytest.mark.parametrize("release", [r for r in RELEASES if "network json" in RELEASES[r]])
def test_a_released_json_file_is_the_same_network(release):
    network = MixedBayesianNetwork.from_json(io.StringIO(RELEASES[release]["network json"]))
    assert_answers_as_stored(network, release, "MixedBayesianNetwork")
