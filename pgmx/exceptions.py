"""The kinds of notice that pgmx gives, so that one kind can be filtered."""

__all__ = ["ApproximationWarning", "DataWarning", "ModelWarning", "PgmxWarning"]


class PgmxWarning(UserWarning):
    """Any notice from pgmx.

    Examples
    --------
    >>> import warnings
    >>> from pgmx.exceptions import DataWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", DataWarning)
    """


class DataWarning(PgmxWarning):
    """How a table, a row or a cell was read."""


class ModelWarning(PgmxWarning):
    """What a search or a fit had to leave out or simplify."""


class ApproximationWarning(PgmxWarning):
    """An answer was sampled or searched for, since the exact one was out of reach."""
