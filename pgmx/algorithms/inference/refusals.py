"""Why a query has no answer, in terms of row and variable numbers. The engines put it in words."""


class Refusal(Exception):
    """Callers that know better than the raiser which row or variables are at fault amend them."""

    def __init__(self, row: int = 0, variables: tuple[int, ...] = ()):
        self.row, self.variables = row, variables


class Impossible(Refusal):
    """The evidence has probability zero."""


class NoSample(Impossible):
    """No sample agrees with the evidence, which may be impossible or only very unlikely."""


class TooLarge(Refusal):
    """No plan was found that stays within the limit."""


class OutOfTime(Refusal):
    """The time limit passed before there was an answer."""


class TooManySamples(Refusal):
    """The samples of a factor would not fit in memory."""

    def __init__(self, row: int = 0, variables: tuple[int, ...] = (), most: int = 0):
        super().__init__(row, variables)
        self.most = most


class MissingInputs(Refusal):
    """The answer depends on inputs of a conditional network that are not observed."""
