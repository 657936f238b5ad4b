"""The four parts of pgmx, on data that needs no download."""

import gzip
from importlib.resources import files

from pgmpy.readwrite import BIFReader

from pgmx.classifiers import FGFMClassifier, FLPClassifier
from pgmx.datasets import make_label_factors
from pgmx.estimators import H2PC, ILFCompo
from pgmx.inference import FGFM, FLP
from pgmx.metrics import cpdag_distance

print("1. Learn a network from 5,000 rows of alarm, which pgmpy ships")
packed = files("pgmpy") / "utils" / "example_models" / "alarm.bif.gz"
alarm = BIFReader(string=gzip.decompress(packed.read_bytes()).decode()).get_model()
learner = H2PC(alarm.simulate(5_000, seed=0, show_progress=False))
dag = learner.estimate()
print(f"{len(dag.edges())} edges, {cpdag_distance(dag, alarm)} away from the true network")

print("\n2. Decide which faults a patient has")
network = learner.to_bayesian_network(dag)
faults = ["LVFAILURE", "HYPOVOLEMIA", "ANAPHYLAXIS", "PULMEMBOLUS", "KINKEDTUBE"]
signs = {"BP": "LOW", "CO": "LOW"}
answer, probability = FLP(network).map_query(faults, signs, return_probability=True)
print([f for f in faults if answer[f] == "TRUE"], f"is the likeliest set, at {probability:.0%}")
answer, expected = FGFM(network).f_measure_query(
    faults, signs, beta=3, positive_states=dict.fromkeys(faults, "TRUE"), return_expected_f=True
)
print([f for f in faults if answer[f] == "TRUE"], f"has the best expected F3, {expected:.0%}")

print("\n3. Split five labels into factors that are independent given the features")
X, Y, truth = make_label_factors(3_000, (2, 2, 1), n_features=4, n_states=4, random_state=5)
factorization = ILFCompo(X.join(Y), labels=list(Y)).estimate()
print(factorization)
print("Found the true factors:", factorization.factors == truth.factors)

print("\n4. Predict label sets")
train, test = slice(2_000), slice(2_000, None)
flp = FLPClassifier().fit(X[train], Y[train])
print(f"FLPClassifier gets {flp.score(X[test], Y[test]):.0%} of the sets exactly right")
fgfm = FGFMClassifier().fit(X[train], Y[train])
print(f"FGFMClassifier has an F-measure of {fgfm.score(X[test], Y[test]):.0%}")
