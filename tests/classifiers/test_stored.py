"""Pickles from a release must open in every later one, so never make a stored file again."""

import lzma
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

STORED = Path(__file__).parent / "stored"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_classifiers_of_the_first_version_give_the_answers_that_they_gave():
    stored = pickle.loads(lzma.decompress((STORED / "classifiers-1.pickle.xz").read_bytes()))
    X = pd.DataFrame(stored["X"])
    assert len(stored["classifiers"]) == 4
    for classifier, labels, probabilities in stored["classifiers"]:
        assert_array_equal(np.asarray(classifier.predict(X)), labels)
        assert_allclose(classifier.predict_proba(X), probabilities, atol=1e-6)
        assert len(classifier.factorization_.labels) == len(labels[0])
