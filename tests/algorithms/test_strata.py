import numpy as np
from numpy.testing import assert_allclose
from scipy.special import log_ndtr
from scipy.stats import chi2

from pgmx.algorithms.independence.strata import Groups, log_chi_square_tail


def test_the_chi_square_tail_holds_below_the_smallest_float():
    statistics = np.array([0.5, 30, 1300, 1500, 1e5])
    of_a_normal = np.log(2) + log_ndtr(-np.sqrt(statistics))
    assert_allclose(log_chi_square_tail(statistics, np.array(1)), of_a_normal, rtol=1e-6)
    assert_allclose(log_chi_square_tail(statistics, np.array(2)), -statistics / 2)
    assert not log_chi_square_tail(statistics, np.array(0)).any()


def test_equal_means_are_tested_by_cochrans_q():
    rng = np.random.default_rng(0)
    partitions = [rng.integers(n, size=80) for n in (2, 1, 5)]
    values, variances = rng.normal(size=(80, 1)), rng.uniform(0.5, 2, (80, 1))
    found = Groups(partitions, 80).log_p_of_equal_means(values, variances)[:, 0]
    assert found[1] == 0
    for log_p, groups in zip(found[::2], partitions[::2], strict=True):
        sums, spreads = (np.bincount(groups, own[:, 0]) for own in (values, variances))
        q = spreads @ (sums / spreads - sums.sum() / spreads.sum()) ** 2
        assert_allclose(log_p, chi2.logsf(q, len(sums) - 1))
