"""What a picture of a network shows besides its edges, and the picture of one relation."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon
from pgmpy.base import DAG

from pgmx.models import MixedBayesianNetwork
from pgmx.plotting import plot_effect, plot_network
from tests.plotting.test_plots import edges_drawn, shapes


def new_axes():
    return Figure(figsize=(12, 9)).add_subplot()


def boxes(ax):
    return dict(zip((t.get_text() for t in ax.texts), shapes(ax, FancyBboxPatch), strict=False))


def test_an_unsettled_arrow_has_no_head_and_a_hidden_node_is_dashed():
    dag = DAG([("trait", "a"), ("a", "b")], latents={"trait"})
    dag.edges["a", "b"]["unsettled"] = True
    ax = plot_network(dag, ax=new_axes())
    assert len(shapes(ax, PathPatch)) == 2 and len(shapes(ax, Polygon)) == 1
    assert [name for name, box in boxes(ax).items() if box.get_linestyle() == "--"] == ["trait"]


def test_a_dynamic_graph_has_a_column_for_each_step_and_a_row_for_each_variable():
    past = [(("a", -1), ("a", 0)), (("b", -2), ("b", 0)), (("a", -2), ("b", 0))]
    dag = DAG([*past, (("b", -1), ("a", 0)), (("b", 0), ("a", 0))])
    ax = plot_network(dag, ax=new_axes())
    frames = {name: box.get_bbox() for name, box in boxes(ax).items()}
    a, b = (
        np.array([frames[f"{name} (t{step})"].get_points().mean(0) for step in ("-2", "-1", "")])
        for name in "ab"
    )
    assert np.allclose(a[:, 0], b[:, 0]) and (np.diff(a[:, 0]) > 0).all()
    assert np.allclose(a[:, 1], a[0, 1]) and np.allclose(b[:, 1], b[0, 1]) and b[0, 1] < a[0, 1]
    drawn = edges_drawn(ax)
    assert len(drawn) == 5
    for ends, curve in drawn.items():
        others = [frame for name, frame in frames.items() if name not in ends]
        assert not any(curve.get_path().intersects_bbox(own, filled=False) for own in others)


@pytest.fixture(scope="module")
def network():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 1500))
    df = pd.DataFrame({"x": x, "z": z, "$y$": x**2 + 2 * x - 0.4 * z + noise})
    return MixedBayesianNetwork([("x", "$y$"), ("z", "$y$")]).fit(df, n_jobs=1)


def test_a_summary_gives_edges_their_signs_and_sizes(network):
    ax = plot_network(network, network.summary(), ax=new_axes())
    up, down = (edges_drawn(ax)[name, "$y$"] for name in "xz")
    pairs = zip(ax.get_legend().texts, ax.get_legend().get_lines(), strict=True)
    key = {text.get_text(): to_hex(line.get_color()) for text, line in pairs}
    assert [to_hex(edge.get_edgecolor()) for edge in (up, down)] == [key["raises"], key["lowers"]]
    assert up.get_linewidth() > down.get_linewidth()
    assert [float(text.get_text()) for text in ax.texts[3:]] == pytest.approx([2, -0.4], abs=0.15)
    ax.figure.draw_without_rendering()
    frames = [text.get_window_extent() for text in ax.texts]
    assert not any(first.overlaps(second) for first, second in combinations(frames, 2))


def test_the_curve_its_band_and_the_data(network):
    ax = plot_effect(network, "x", "$y$", new_axes())
    x, y = ax.lines[0].get_data()
    assert np.abs(y - x**2 - 2 * x)[np.abs(x) < 2].max() < 0.3
    band = pd.DataFrame(ax.collections[0].get_paths()[0].vertices).groupby(0)[1].agg(np.ptp)
    assert 0.05 < band.iloc[20] < 0.4 and band.iloc[20] < band.iloc[0]
    heights = [bar.get_height() for bar in ax.patches]
    assert heights[0] < heights[15] / 5


def test_against_the_arrow_it_draws_the_association(network):
    ax = plot_effect(network, "$y$", "z", new_axes())
    assert "Association" in ax.get_title("left")
    assert ax.lines[0].get_ydata()[0] > 0.2 > 0 > ax.lines[0].get_ydata()[-1]
    with pytest.raises(ValueError, match="Unknown variable"):
        plot_effect(network, "x", "y")
