"""F-LP: the most probable label set."""

from pgmx.classifiers._base import FactorizedClassifier


class FLPClassifier(FactorizedClassifier):
    """Predicts the most probable label set, which minimises the subset 0/1 loss.

    Labels may have any number of states.

    Parameters
    ----------
    estimator : scikit-learn classifier with ``predict_proba``, or "precomputed", optional
        Learns each factor, from a matrix of numbers. By default, an ensemble of forests, kernel
        ridge regression and sparse logistic regression, which needs no scaling or tuning.
        With "precomputed", X holds another model's probability for each label, on rows that the
        model was not fitted on. A ``FrozenEstimator`` is asked for such probabilities.
    factorization : str, LabelFactorization or list of lists of names, default "auto"
        "auto" chooses among several partitions by validation on the training rows. "ilf-compo" is
        the thesis's procedure, "joint" one factor, and "independent" one factor for each label.
    constraints : LabelConstraints, optional
        Predict the best label set that obeys these rules.
    positive_states : dict, optional
        The positive state of each label whose states are not 0/1, -1/+1 or booleans. The rules
        and `predict_proba` speak of it.
    distribution : {"auto", "powerset", "chain"}, default "auto"
        How a factor is modelled: see `FactorizedModel`.
    significance_level : float, default 0.01
        For "ilf-compo" only.
    discrete, continuous : list of column names, optional
        Override the rule for what a column is.
    n_jobs : int, default -1
    random_state : int, default 0
        Also seeds an `estimator` whose own ``random_state`` is None.
    show_progress : bool, default True

    Attributes
    ----------
    factorization_ : LabelFactorization
    model_ : FactorizedModel
    classes_ : array or list of arrays
        ``classes_[i]`` holds the states of label i. After a one-dimensional `y`, its states.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only where the features were named by text.

    References
    ----------
    Gasse (2017). Probabilistic Graphical Model Structure Learning: Application to Multi-Label
    Classification. PhD thesis, Université Lyon 1. Section 5.2.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> Y = np.column_stack([X[:, 0] > 0, X[:, 1] > 0]).astype(int)
    >>> FLPClassifier(show_progress=False).fit(X, Y).predict([[1.0, -1.0], [1.0, 1.0]])
    array([[1, 0],
           [1, 1]])
    """
