"""A program written against a release works in every later one."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from tests.releases.surface import public_surface

RELEASES = {
    path.stem: json.loads(path.read_text("utf-8"))
    for path in sorted(Path(__file__).parent.glob("stored/surface-*.json"))
}
EXAMPLES = {
    f"{release}:{page}": code
    for release, stored in RELEASES.items()
    for page, code in stored["examples"].items()
}


def breaks(old, new):
    """The calls that the old arguments allowed, and the new ones do not."""
    now = {name: (position, kind) for position, (name, kind, _) in enumerate(new)}
    problems = []
    for position, (name, kind, _) in enumerate(old):
        if name not in now:
            problems.append(f"{name} is gone")
        elif kind == "POSITIONAL_OR_KEYWORD" and now[name] != (position, kind):
            problems.append(f"{name} has moved")
        elif now[name][1] not in (kind, "POSITIONAL_OR_KEYWORD"):
            problems.append(f"{name} is passed in another way")
    required = {name for name, _, needed in old if needed}
    return problems + [f"{n} is required" for n, _, needed in new if needed and n not in required]


@pytest.mark.parametrize("release", RELEASES)
def test_every_name_and_argument_is_still_there(release):
    released, current = RELEASES[release]["surface"], public_surface()
    assert released.keys() - current.keys() == set()
    problems = {name: breaks(old, current[name]) for name, old in released.items() if old}
    assert {name: found for name, found in problems.items() if found} == {}


def test_each_kind_of_break_is_caught():
    a, b = ["a", "POSITIONAL_OR_KEYWORD", True], ["b", "POSITIONAL_OR_KEYWORD", False]
    assert breaks([a, b], [a, b, ["c", "KEYWORD_ONLY", False]]) == []
    assert breaks([a, b], [a]) == ["b is gone"]
    assert breaks([a, b], [a, ["b", "KEYWORD_ONLY", False]]) == ["b has moved"]
    assert breaks([a], [a, ["c", "KEYWORD_ONLY", True]]) == ["c is required"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", EXAMPLES)
def test_the_released_manual_still_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    exec(compile(EXAMPLES[page], page, "exec"), {})
    plt.close("all")
