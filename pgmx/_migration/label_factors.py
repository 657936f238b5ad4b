"""Label factorizations from before they kept the tests of all pairs."""

from pgmx._migration import State, upgrades_state


@upgrades_state(2, "LabelFactorization")
def without_tests(state: State) -> State:
    return state | {"tests": None}
