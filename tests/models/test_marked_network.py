"""What pgmx notes on a pgmpy network survives pgmpy's files."""

import numpy as np
import pandas as pd
import pytest
from pgmpy.models import DiscreteBayesianNetwork

from pgmx.models import LabelFactorization
from pgmx.models._marked_network import conditioned_on, is_exact

FORMATS = ["bif", "xmlbif"]


def conditional_network():
    """`u` is a root and a label, and `unused` a root and a feature: neither must be observed."""
    names = ["a", "b_2", "unused", "y", "u", "v"]
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(200, 6)), columns=names)
    return LabelFactorization([["y"], ["u", "v"]], [["a", "b_2"], []]).to_bayesian_network(frame)


def through_a_file(network, path):
    network.save(str(path))
    return DiscreteBayesianNetwork.load(str(path))


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("name", ["", "mine"])
def test_a_conditional_network_stays_so(suffix, name, tmp_path):
    network = conditional_network().copy()
    network.name = name
    for _ in range(2):
        network = through_a_file(network, tmp_path / f"network.{suffix}")
        assert network.name.startswith(name)
        assert sorted(conditioned_on(network)) == ["a", "b_2"]
        assert is_exact(network)
    with pytest.raises(ValueError, match="conditional.*'b_2'"):
        LabelFactorization.from_model(network, ["y"], ["a"])
    assert LabelFactorization.from_model(network, ["u", "v"]).factors == (("u", "v"),)


@pytest.mark.parametrize("suffix", FORMATS)
def test_an_approximate_network_stays_so(suffix, tmp_path):
    network = conditional_network()
    network.graph = {"is_exact": False}
    network = through_a_file(network, tmp_path / f"network.{suffix}")
    assert (is_exact(network), conditioned_on(network)) == (False, [])


@pytest.mark.parametrize(("file", "filetype"), [("a.net", "bif"), ("a.xdsl", "bif"), ("a", "uai")])
def test_a_format_without_a_name_is_refused(file, filetype, tmp_path):
    with pytest.raises(ValueError, match="cannot say that this network is conditional"):
        conditional_network().save(str(tmp_path / file), filetype)
    assert not list(tmp_path.iterdir())
