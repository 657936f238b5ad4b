import subprocess
import sys
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon
from pgmpy.base import ADMG, DAG, MAG, PDAG

from pgmx.models import LabelFactorization
from pgmx.plotting import plot_comparison, plot_factor_shares, plot_factors, plot_network
from tests.models.mixed.networks import shop
from tests.support import example_network, random_dag


@pytest.fixture
def ax():
    return FigureCanvasAgg(Figure(figsize=(12, 9))).figure.add_subplot()


def shapes(ax, kind):
    return [patch for patch in ax.patches if type(patch) is kind]


def edges_drawn(ax):
    """{(name at the start, name at the end): curve}, read off the picture."""
    names, boxes = [text.get_text() for text in ax.texts], shapes(ax, FancyBboxPatch)

    def name_at(point):
        corners = [box.get_bbox().get_points() for box in boxes]
        return names[np.argmin([np.abs(point - np.clip(point, *c)).sum() for c in corners])]

    return {tuple(map(name_at, c.get_path().vertices[[0, -1]])): c for c in shapes(ax, PathPatch)}


@pytest.mark.parametrize(
    "make",
    [
        lambda: example_network("alarm"),
        lambda: random_dag(20, 45, seed=0),
        lambda: nx.DiGraph([("class", f"a long feature name {i}") for i in range(30)]),
        lambda: nx.cycle_graph(4, nx.DiGraph),
        lambda: nx.empty_graph([("a", 1), 2, "three"], nx.DiGraph),
    ],
)
def test_every_edge_is_drawn_and_nothing_covers_a_name(make, ax):
    graph = make()
    assert plot_network(graph, ax=ax) is ax
    assert set(edges_drawn(ax)) == {(str(u), str(v)) for u, v in graph.edges()}
    assert len(shapes(ax, Polygon)) == len(graph.edges())

    ax.figure.canvas.draw()
    names = [text.get_window_extent() for text in ax.texts]
    assert not any(first.overlaps(second) for first, second in combinations(names, 2))
    assert all(ax.bbox.count_contains(name.corners()) == 4 for name in names)
    for curve in shapes(ax, PathPatch):
        path = ax.transData.transform_path(curve.get_path())
        points = np.vstack([piece(np.linspace(0, 1, 20)) for piece, _ in path.iter_bezier()])
        assert not any(name.count_contains(points) for name in names)


def test_a_new_figure_shows_alarm_downwards_at_full_size():
    import matplotlib.pyplot as plt

    alarm = example_network("alarm")
    ax = plot_network(alarm)
    plt.close(ax.figure)
    height = {text.get_text(): ax.transData.transform(text.get_position())[1] for text in ax.texts}
    assert all(height[parent] > height[child] for parent, child in alarm.edges())
    assert ax.texts[0].get_fontsize() == pytest.approx(10, abs=0.1)


def test_undirected_edges_are_drawn_once_without_a_head(ax):
    plot_network(PDAG([("a", "c")], [("a", "b")]), ax=ax)
    assert (len(shapes(ax, PathPatch)), len(shapes(ax, Polygon))) == (2, 1)


def test_hidden_causes_are_drawn_with_two_heads(ax):
    drawn = edges_drawn(plot_network(MAG([("a", "b", ">", "-"), ("a", "c", ">", ">")]), ax=ax))
    assert drawn.pop(("b", "a")).get_linestyle() == "solid"
    assert [curve.get_linestyle() for curve in drawn.values()] == ["--"]
    assert len(shapes(ax, Polygon)) == 3
    plot_network(ADMG([("a", "b")], [("a", "b")]), ax=(ax := ax.figure.add_subplot()))
    assert (len(shapes(ax, PathPatch)), len(shapes(ax, Polygon))) == (2, 3)


@pytest.mark.parametrize("compared", [False, True])
def test_a_mixed_network_shows_which_variables_are_numbers(compared, ax):
    network = shop()
    if compared:
        plot_comparison(network, nx.DiGraph(network), ax)
    else:
        plot_network(network, ax=ax)
    assert set(edges_drawn(ax)) == set(network.edges)
    legend = ax.get_legend()
    assert [text.get_text() for text in legend.texts[-2:]] == ["number", "states"]
    fill = to_rgba(legend.get_lines()[-2].get_markerfacecolor())
    boxes = zip(ax.texts, shapes(ax, FancyBboxPatch), strict=True)
    assert {t.get_text() for t, box in boxes if box.get_facecolor() == fill} == {*network.numbers}


def test_an_edge_shows_its_effect_size_and_sign(ax):
    graph = nx.Graph()
    for edge, size in {"ab": 0.2, "bc": -0.6}.items():
        graph.add_edge(*edge, effect_size=size, effect_low=size - 0.1, effect_high=size + 0.1)
    plot_factors(LabelFactorization([list("abc")], graph=graph), ax, annotate=True)
    ax.figure.canvas.draw()
    weak, strong = shapes(ax, PathPatch)
    assert strong.get_linewidth() > 2 * weak.get_linewidth()
    assert weak.get_linestyle() == "solid" != strong.get_linestyle()
    assert "-0.60\n[-0.70, -0.50]" in [text.get_text() for text in ax.texts]


def test_shares_are_drawn_under_their_names_with_factors_side_by_side(ax):
    names = list("abc")
    together = pd.DataFrame([[1, 0.1, 0.9], [0.1, 1, 0.2], [0.9, 0.2, 1]], names, names)
    plot_factor_shares(together, [["b"], ["a", "c"]], ax).figure.canvas.draw()
    order = [text.get_text() for text in ax.texts[:6:2]]
    assert order[-1] == "b"
    np.testing.assert_array_equal(ax.images[0].get_array(), together.loc[order, order])
    with pytest.raises(ValueError, match="index_col=0"):
        plot_factor_shares(together.reset_index(), ax=ax)
    with pytest.raises(ValueError, match="between 0 and 1"):
        plot_factor_shares(together * 100, ax=ax)


def test_stronger_edges_are_thicker(ax):
    strengths = pd.DataFrame({"source": ["a", "c"], "target": ["b", "b"], "strength": [1, 0.5]})
    drawn = edges_drawn(plot_network(DAG(["ab", "bc", "cd"]), strengths, ax))
    widths = [drawn[tuple(edge)].get_linewidth() for edge in ("ab", "bc", "cd")]
    assert widths[0] > widths[1] > widths[2]


def test_a_comparison_gives_each_edge_the_colour_of_its_verdict(ax):
    learned = PDAG([("a", "b"), ("c", "b"), ("a", "d")], [("d", "e")])
    plot_comparison(learned, DAG(["ab", "bc", "cd", "de"]), ax)
    legend = ax.get_legend()
    verdicts = {
        Polygon([(0, 0)], color=line.get_color()).get_edgecolor(): text.get_text()
        for line, text in zip(legend.get_lines(), legend.get_texts(), strict=True)
    }
    found = {"".join(edge): verdicts[c.get_edgecolor()] for edge, c in edges_drawn(ax).items()}
    assert found.pop("de" if "de" in found else "ed") == "undirected in one (1)"
    assert found == {
        "ab": "right (1)",
        "cb": "reversed (1)",
        "ad": "extra (1)",
        "cd": "missing (1)",
    }


def test_factors_stand_together_and_cut_edges_are_dashed(ax):
    graph = nx.Graph([("a", "c"), ("c", "e"), ("b", "d"), ("a", "b")])
    plot_factors(LabelFactorization([["f"], ["b", "d"], ["a", "e", "c"]], graph=graph), ax)
    assert [text.get_text() for text in ax.texts] == list("acebdf")
    assert [curve.get_linestyle() for curve in shapes(ax, PathPatch)].count("--") == 1
    assert len(shapes(ax, PathPatch)) == 4


@pytest.mark.parametrize("n_labels", [1, 12, 53])
def test_labels_keep_their_distance(n_labels, ax):
    plot_factors([[f"label {i}" for i in range(n_labels)]], ax).figure.canvas.draw()
    places = [ax.transData.transform(text.get_position()) for text in ax.texts]
    line = ax.texts[0].get_fontsize() * ax.figure.dpi / 72
    assert all(np.linalg.norm(p - q) > 1.2 * line for p, q in combinations(places, 2))
    assert all(ax.bbox.count_contains(t.get_window_extent().corners()) == 4 for t in ax.texts)


@pytest.mark.parametrize(
    "plot", [lambda n, ax: plot_network(DAG([n]), ax=ax), lambda n, ax: plot_factors([n], ax)]
)
def test_names_stay_text(plot, ax):
    names = [r"$\nonsense{$", "_<b>&"]
    plot(names, ax).figure.canvas.draw()  # a formula would fail to parse
    assert [text.get_text() for text in ax.texts] == names


def test_bad_arguments_name_their_cause(ax):
    with pytest.raises(TypeError, match="graph must be a pgmpy or networkx graph, not list"):
        plot_network([("a", "b")], ax=ax)
    with pytest.raises(TypeError, match="source, target and strength"):
        plot_network(DAG(["ab"]), {("a", "b"): 1}, ax)
    with pytest.raises(ValueError, match="only one of the graphs: 'b', 'c'"):
        plot_comparison(DAG(["ab"]), DAG(["ac"]), ax)
    with pytest.raises(ValueError, match="limited to 2,000"):
        plot_network(nx.empty_graph(2_001), ax=ax)


def test_without_matplotlib_the_message_says_what_to_install():
    script = """
import sys
sys.modules["matplotlib"] = None
from pgmx.plotting import plot_factors
plot_factors([["a"]])
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ImportError: Plots need matplotlib" in run.stderr and "pgmx[plot]" in run.stderr
