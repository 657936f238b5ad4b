"""Every public name has a numpydoc docstring, with an example that gives the output shown."""

import doctest
import inspect
from functools import cached_property
from importlib import import_module

import matplotlib.pyplot as plt
import pytest

from docs.write_api import MODULES, entries, members, sections

PACKAGES = {name: import_module(f"pgmx.{name}") for name in MODULES.split()}
PUBLIC = {
    f"{package}.{name}": getattr(module, name)
    for package, module in PACKAGES.items()
    for name in module.__all__
}


def described_arguments(item):
    body = sections(item.__doc__)[1].get("Parameters", "")
    return {name.strip(" *") for names, _, _ in entries(body) for name in names.split(",")} - {""}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_describes_each_argument_and_has_an_example(name):
    item = PUBLIC[name]
    assert ">>> " in sections(item.__doc__)[1].get("Examples", "")
    assert described_arguments(item) == set(inspect.signature(item).parameters)


@pytest.mark.parametrize("name", [name for name in PUBLIC if isinstance(PUBLIC[name], type)])
def test_each_method_is_described_with_arguments_that_it_takes(name):
    cls = PUBLIC[name]
    own = {key for base in cls.__mro__ if base.__module__.startswith("pgmx.") for key in vars(base)}
    # A name that ends in "_" is a result, and belongs in the class's Attributes.
    public = {key: getattr(cls, key, None) for key in own if key == key.strip("_")}
    methods = {key: member for key, member in public.items() if inspect.isroutine(member)}
    properties = {key: member for key, member in public.items() if isinstance(member, property)}
    assert [
        key for key, member in (methods | properties).items() if not inspect.getdoc(member)
    ] == []
    for key, (_, member) in members(cls).items():
        if not isinstance(member, property | cached_property):
            assert described_arguments(member) <= set(inspect.signature(member).parameters), key


def docstrings_with_examples():
    """Each once, under the first public name that leads to it."""
    found = {}
    for name, item in PUBLIC.items():
        found.setdefault(item.__doc__, name)
        for key, (_, member) in (members(item) if isinstance(item, type) else {}).items():
            found.setdefault(member.__doc__, f"{name}.{key}")
    return {name: text for text, name in found.items() if ">>> " in (text or "")}


EXAMPLES = docstrings_with_examples()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_gives_the_output_shown(name, tmp_path, monkeypatch):
    """It starts with its package's public names alone, so that a reader can paste it."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    package = PACKAGES[name.partition(".")[0]]
    names = {key: getattr(package, key) for key in package.__all__}
    example = doctest.DocTestParser().get_doctest(EXAMPLES[name], names, name, None, 0)
    runner = doctest.DocTestRunner(None, False, doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    report = []
    outcome = runner.run(example, out=report.append)
    plt.close("all")
    assert not outcome.failed, "".join(report)
