import pytest

from pgmx.data.supervised.positive_states import NEVER_POSITIVE, positive_indices


@pytest.mark.parametrize(
    ("states", "position"),
    [
        ((0, 1), 1),
        ((1.0, 0.0), 0),
        ((-1, 1), 1),
        ((True, False), 0),
        (("0", "1"), 1),
        (("+1", "-1"), 0),
        ((1,), 0),
        ((0,), NEVER_POSITIVE),
    ],
)
def test_evident_positives(states, position):
    assert positive_indices({"y": states}, None) == [position]


@pytest.mark.parametrize(
    "states", [(1, 2), (0, 1, 2), (-1, 0, 1), ("no", "yes"), ("TRUE", "FALSE")]
)
def test_other_states_must_be_named(states):
    with pytest.raises(ValueError, match="which state of 'y' is positive"):
        positive_indices({"y": states}, None)
    assert positive_indices({"y": states}, {"y": states[1]}) == [1]


def test_mistakes_are_named():
    states = {"fever": ("no", "yes")}
    with pytest.raises(ValueError, match="'Yes' is not a state of 'fever'"):
        positive_indices(states, {"fever": "Yes"})
    with pytest.raises(ValueError, match="fevre"):
        positive_indices(states, {"fevre": "yes"})
    with pytest.raises(TypeError, match="dict"):
        positive_indices(states, "yes")
    with pytest.raises(TypeError, match="of 'fever' must be one state"):
        positive_indices(states, {"fever": ["yes"]})
