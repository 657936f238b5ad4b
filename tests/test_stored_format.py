import copy
import pickle
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pytest
from sklearn.base import BaseEstimator, clone

from pgmx import _stored
from pgmx._migration import old_names
from pgmx._stored import Stored, stored_as


@stored_as("test.leaf")
@dataclass(frozen=True, eq=False)
class Leaf:
    size: int

    @cached_property
    def unpicklable(self):
        return lambda: self.size


@stored_as("test.pair")
class Pair(NamedTuple):
    left: Leaf
    right: Leaf


class Rebuilt(Stored, BaseEstimator):
    def __init__(self, size=1):
        self.size, self._double = size, lambda: 2 * size

    def _state(self):
        return {"size": self.size}

    def _restore(self, state):
        Rebuilt.__init__(self, **state)


def test_parts_are_stored_by_our_names_and_stay_shared():
    leaf = Leaf(3)
    assert leaf.unpicklable() == 3
    data = pickle.dumps(Pair(leaf, leaf))
    assert b"Leaf" not in data and b"Pair" not in data
    for pair in (pickle.loads(data), copy.deepcopy(Pair(leaf, leaf))):
        assert pair.left is pair.right is not leaf
        assert pair.left.size == 3


def test_a_name_is_given_once():
    with pytest.raises(ValueError, match="already stored"):
        stored_as("test.leaf")(Pair)


def test_a_subclass_keeps_its_attributes_and_can_be_cloned():
    item = Rebuilt(4)
    item.note = "mine"
    copied = copy.deepcopy(item)
    assert (copied._double(), copied.note, clone(copied).size) == (8, "mine", 4)


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(_stored, "FORMAT", _stored.FORMAT + 1)
        part, state = pickle.dumps(Leaf(1)), Rebuilt().__getstate__()
    with pytest.raises(ValueError, match="newer pgmx"):
        pickle.loads(part)
    with pytest.raises(ValueError, match="newer pgmx"):
        Rebuilt().__setstate__(state)


def test_stand_ins_for_a_module_that_is_gone_and_for_one_that_lost_a_class(monkeypatch, tmp_path):
    (tmp_path / "changed.py").write_text("kept = 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    for module in ("changed", "removed"):
        monkeypatch.setitem(old_names._REMOVED, module, "Forest Group")
        forest = pickle.loads(f"c{module}\nForest\n)\x81}}Vtrees\nK\x07sb.".encode("latin-1"))
        group = pickle.loads(f"c{module}\nGroup\nK\x01K\x02K\x03\x87\x81.".encode("latin-1"))
        assert (type(forest).__name__, vars(forest), group.reader) == ("Forest", {"trees": 7}, 2)
    assert sys.modules.pop("changed").kept == 1
    assert not hasattr(sys.modules.pop("removed"), "kept")
