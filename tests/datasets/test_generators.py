import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import chi2, chi2_contingency

from pgmx.datasets import make_label_factors, make_twin


def test_labels_depend_on_each_other_only_within_factors():
    X, Y, truth = make_label_factors(20_000, (2, 1), n_states=4)
    assert truth.factors == (("y0", "y1"), ("y2",))

    def p_value(a, b):
        tables = [pd.crosstab(rows[a], rows[b]) for _, rows in Y.groupby(X["x0"], observed=True)]
        return chi2.sf(sum(chi2_contingency(table)[0] for table in tables), len(tables))

    assert p_value("y0", "y1") < 1e-10 < 1e-3 < min(p_value("y0", "y2"), p_value("y1", "y2"))
    assert Y.equals(make_label_factors(20_000, (2, 1), n_states=4)[1])


@pytest.mark.parametrize(
    "options", [{"factor_sizes": [2, 0]}, {"features_per_factor": 2}, {"n_samples": 1.5}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make_label_factors(**options)


def test_a_twin_shuffles_features_and_labels_together():
    X = pd.DataFrame({"a": range(50), "a_twin": pd.Categorical(list("uv") * 25)}, index=[7] * 50)
    X2, Y2 = make_twin(X, pd.DataFrame({"y": -X["a"]}))
    assert list(X2) == ["a", "a_twin", "a_twin_twin", "a_twin_twin_twin"]
    pd.testing.assert_frame_equal(X2.iloc[:, :2], X)
    copy = X2.iloc[:, 2].tolist()
    assert sorted(copy) == list(range(50)) != copy
    assert (-Y2.iloc[:, 1]).tolist() == copy


def test_twins_of_arrays_and_sparse_matrices():
    numbers = np.arange(20).reshape(10, 2)
    X2, Y2 = make_twin(sparse.coo_array(numbers), numbers)
    np.testing.assert_array_equal(X2.toarray(), Y2)
    with pytest.raises(ValueError, match="10 rows but Y has 9"):
        make_twin(numbers, numbers[1:])
