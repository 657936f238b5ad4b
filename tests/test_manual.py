"""The manual's examples, the quickstart and the notebooks run, and the manual is current."""

import re
import runpy

import matplotlib.pyplot as plt
import nbformat
import pytest

from docs.write_api import reference
from docs.write_notebooks import NOTEBOOKS, run
from docs.write_outputs import EXAMPLE, PAGES, ROOT, with_outputs

NUMBER = re.compile(r"(-?\d+(?:\.\d+)?)")


def name_of(path):
    return str(path.relative_to(ROOT))


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PGMX_DATA", raising=False)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=name_of)
def test_examples_run_and_print_what_is_shown(page):
    """Another machine may round a figure the other way."""
    found, shown = (NUMBER.split(text) for text in (with_outputs(page), page.read_text()))
    words = ["".join(parts[::2]).split() for parts in (found, shown)]
    assert words[0] == words[1], "Run python docs/write_outputs.py"
    for new, old in zip(found[1::2], shown[1::2], strict=True):
        last_place = 10.0 ** -len(old.partition(".")[2])
        assert float(new) == pytest.approx(float(old), rel=0.1, abs=1.5 * last_place)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", EXAMPLE.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_is_current():
    assert (ROOT / "docs/api.md").read_text() == reference(), "Run python docs/write_api.py"


def test_the_quickstart_runs(capsys):
    runpy.run_path(ROOT / "examples/quickstart.py")
    assert "Found the true factors: True" in capsys.readouterr().out


def outputs_of(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def draws(notebook):
    return any("image/png" in output.get("data", {}) for output in outputs_of(notebook))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name_of)
def test_notebooks_run_and_draw(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    assert draws(run(path))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name_of)
def test_notebooks_are_stored_with_their_outputs_and_no_paths(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1)), "Run python docs/write_notebooks.py"
    assert draws(notebook)
    texts = [out.get("text") or out.data["text/plain"] for out in outputs_of(notebook)]
    assert re.findall(r"(?:/[\w.-]+){2,}|[A-Z]:\\", "".join(texts)) == []
