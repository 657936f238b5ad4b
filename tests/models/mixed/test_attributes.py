import pickle

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from pgmx.estimators import H2PC
from pgmx.models import MixedBayesianNetwork


def test_a_graphs_attributes_reach_its_fit_and_its_files(tmp_path):
    df = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["a", "b"])
    dag = DAG([("a", "b")], exposures={"a"})
    dag.graph.update(study=("pilot", 2), opener=open)
    dag.edges["a", "b"]["source"] = "a trial"
    for net in H2PC(df).to_mixed_network(dag), MixedBayesianNetwork(dag).fit(df):
        net.to_json(tmp_path / "net.json")
        loaded = MixedBayesianNetwork.from_json(tmp_path / "net.json")
        for copy in net, loaded, pickle.loads(pickle.dumps(net)):
            assert copy.exposures == {"a"} and copy.graph["study"] == ("pilot", 2)
            assert copy.edges["a", "b"]["source"] == "a trial"
        net.exposures = set()
        assert dag.exposures == {"a"}
