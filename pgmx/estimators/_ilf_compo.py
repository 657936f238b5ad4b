"""ILF-Compo: label factors from tests of pairs."""

from typing import Any

from pgmx.algorithms.label_factors import composition_neighbourhood
from pgmx.estimators._label_graph import split_graph
from pgmx.estimators._label_search import LabelFactorEstimator, Options
from pgmx.models.label_factorization import LabelFactorization


class ILFCompo(LabelFactorEstimator):
    """Irreducible label factors under the Composition property (Algorithm 13 of the thesis)."""

    def estimate(
        self,
        significance_level: float = 0.01,
        *,
        ci_test: Any = None,
        boundary_method: str = "kiamb",
        correction: str | None = None,
        max_factor_size: int | None = None,
        n_jobs: int | None = -1,
        random_state: int | None = 0,
        show_progress: bool = True,
    ) -> LabelFactorization:
        """Find the factors."""
        options = Options(
            significance_level=significance_level,
            ci_test=ci_test,
            boundary_method=boundary_method,
            correction=correction,
            max_factor_size=max_factor_size,
            n_jobs=n_jobs,
            random_state=random_state,
            show_progress=show_progress,
        )
        search, labels = options.search(self._data), self._data.labels
        graph, used = options.label_graph(composition_neighbourhood, search, labels, "ILF-Compo")
        factors = split_graph(graph, max_factor_size)
        return LabelFactorization(factors, self._pooled(factors, used), graph)
