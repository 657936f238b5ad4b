"""Files with more than a header and rows, and tables of other libraries."""

import io
import pickle
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow
import pytest
from pgmpy.base import DAG
from sklearn.linear_model import LogisticRegression

from pgmx import causal_discovery
from pgmx.ci_tests import GSq
from pgmx.classifiers import FLPClassifier
from pgmx.estimators import H2PC, ILFCompo
from pgmx.metrics import held_out_log_likelihood
from pgmx.models import MixedBayesianNetwork
from pgmx.structure_score import BDeu

pytestmark = pytest.mark.filterwarnings("ignore::pgmx.exceptions.DataWarning")
QUIET = {"show_progress": False}
RNG = np.random.default_rng(0)
CHAIN = pd.DataFrame(
    (10 + np.cumsum(RNG.normal(size=(400, 3)) * [1, 0.5, 0.5], axis=1)).round(2),
    columns=list("abc"),
)
TABLE = pd.concat([pd.Series(RNG.choice(["u", "v"], 400), name="g"), CHAIN], axis=1)
HEADER, *LINES = TABLE.to_csv(index=False).splitlines()
SUMS, MEANS = (",".join(f"{v:.2f}" for v in row) for row in (CHAIN.sum(), CHAIN.mean()))


def read(*lines, **options):
    return pd.read_csv(io.StringIO("\n".join(lines)), **options)


def pairs(frame, **options):
    return {"".join(sorted(edge)) for edge in H2PC(frame).estimate(**options, **QUIET).edges()}


def classifier():
    return FLPClassifier(LogisticRegression(), "independent", **QUIET)


@pytest.mark.parametrize(
    "lines",
    [
        [*LINES, f",{SUMS}"],
        [*LINES, f"Total,{SUMS}"],
        [f"Total,{SUMS}", *LINES],
        [*LINES, ",,,", f"Sum,{SUMS}", f"Average,{MEANS}", ",,,", "Source: our survey,,,"],
        [*LINES[:100], ",,,", " , , , ", "?,?,?,?", *LINES[100:]],
        [*LINES[:100], HEADER, *LINES[100:]],
    ],
)
def test_rows_that_are_no_observations_are_left_out(lines):
    found, clean = H2PC(read(HEADER, *lines)), H2PC(TABLE)
    assert found.data.equals(clean.data) and found.bin_edges == clean.bin_edges


def test_the_totals_of_written_numbers_and_of_counts():
    frame = read(HEADER, *LINES, f",{SUMS}")[["a", "b"]].map("${:,.2f}".format)
    assert H2PC(frame).data.equals(CHAIN[["a", "b"]])
    tally = pd.DataFrame({"a": [*"xyz" * 3, None, None], "n": [*range(1, 10), None, 45]})
    assert H2PC(tally, counts="n").data.a.tolist() == [*"xyz" * 3]


@pytest.mark.parametrize(
    "frame",
    [
        pd.concat([CHAIN, CHAIN[:1] * 1000]),
        pd.DataFrame({"a": [0] * 30 + [1, 1], "b": [1] + [0] * 30 + [1]}),
        pd.DataFrame({"a": ["partial", "total"] * 20, "b": [1, 2] * 20}),
    ],
)
def test_a_last_row_that_is_no_total_stays(frame):
    assert len(H2PC(frame).data) == len(frame)


@pytest.mark.parametrize(
    ("above", "options"),
    [
        (["Survey 2026,,,"], {}),
        (["Survey 2026"], {}),
        (["Survey 2026,,,", "", ",,,", "By: us,,,"], {}),
        (["# Exported: 2026-03-01"], {"sep": None, "engine": "python"}),
        (["Person,Size,,"], {}),
        ([], {"header": None}),
    ],
)
def test_a_misplaced_header_is_refused_with_the_argument_that_finds_it(above, options):
    frame = read(*above, HEADER, *LINES, **options)
    with pytest.raises(ValueError, match="header=.*skiprows=") as error:
        H2PC(frame)
    header = int(re.search(r"header=(\d+)", str(error.value))[1])
    assert read(*above, HEADER, *LINES, header=header).equals(TABLE)
    with pytest.raises(ValueError, match="header="):
        classifier().fit(frame, np.arange(len(frame)) % 2)


def test_a_title_above_states_alone_is_refused(asia_rows):
    with pytest.raises(ValueError, match="header=1"):
        H2PC(read("Survey,,,,,,,", asia_rows.to_csv(index=False)))


def test_blank_rows_and_idle_columns_change_no_edge():
    frame = pd.DataFrame(np.exp(RNG.normal(size=(80, 8)) @ RNG.normal(size=(8, 8)) / 3))
    frame = frame.add_prefix("x")
    padded = frame.reindex(range(-3, 85)).assign(blank=np.nan, constant=1)
    assert pairs(padded) == pairs(frame)


def test_an_empty_column_is_no_other_seed_for_a_real_table(data_folder):
    frame = pd.read_csv(data_folder / "tables" / "auto-mpg.tsv", sep="\t")
    assert pairs(frame.reindex(range(len(frame) + 5)).assign(blank=np.nan)) == pairs(frame)


def test_classifiers_and_label_searches_read_as_the_learners_do():
    Y = pd.DataFrame({"big": (CHAIN.a > 10).astype(int), "ok": np.where(CHAIN.c > 10, "yes", "no")})
    typed = TABLE.assign(
        a=CHAIN.a.map("${:.2f}".format), g=TABLE.g.where(CHAIN.b < 11, TABLE.g + " ")
    )
    typed = pd.concat([typed, Y.assign(ok=Y.ok.where(CHAIN.b < 11, Y.ok.str.upper()))], axis=1)
    typed = read(typed.to_csv(index=False) + ",,,,,", f",{SUMS},{Y.big.sum()},")
    found, clean = classifier().fit(typed[list(TABLE)], typed[list(Y)]), classifier().fit(TABLE, Y)
    np.testing.assert_allclose(found.predict_proba(typed[:400]), clean.predict_proba(TABLE))
    assert found.score(typed[:400], typed[:400]) == clean.score(TABLE, Y)
    searches = ILFCompo(typed, list(Y)), ILFCompo.from_xy(TABLE, Y)
    graphs = [search.estimate(0.999, correction=None, **QUIET).graph for search in searches]
    assert list(graphs[0].edges(data="p_value")) == list(graphs[1].edges(data="p_value"))


@pytest.mark.parametrize("mark", ["?", -999])
def test_a_mark_among_labels_is_a_gap(mark):
    y = (CHAIN.a > 10).astype(int)
    marked = read(y.astype(object).mask(y.index < 30, mark).to_csv(index=False)).a
    found, clean = classifier().fit(CHAIN, marked), classifier().fit(CHAIN[30:], y[30:])
    assert found.classes_.tolist() == [0, 1]
    assert found.score(CHAIN, marked) == clean.score(CHAIN[30:], y[30:])


@pytest.mark.parametrize("library", ["arrow", "polars"])
def test_other_libraries_tables(library):
    def convert(frame):
        table = pyarrow.table(frame)
        return table if library == "arrow" else pytest.importorskip("polars").from_arrow(table)

    frame, dag = TABLE.assign(y=CHAIN.a > 10), DAG([("a", "b"), ("g", "b")])

    def answers(table, X, Y):
        network = MixedBayesianNetwork(dag).fit(table, **QUIET)
        return [
            pairs(table),
            sorted(causal_discovery.H2PC(**QUIET).fit(table).causal_graph_.edges()),
            held_out_log_likelihood(network, table),
            GSq(table).run_test("g", "y", []),
            BDeu(table).local_score("y", ("g",)),
            ILFCompo(table, ["g", "y"]).estimate(**QUIET).factors,
            classifier().fit(X, Y).predict(X).y.tolist(),
            network.predict(X, **QUIET).b.tolist(),
        ]

    tables = frame, frame[["a", "g"]], frame[["y"]]
    assert answers(*map(convert, tables)) == answers(*tables)


def test_arrow_decimals_come_back_as_decimals():
    money = pd.ArrowDtype(pyarrow.decimal128(8, 2))
    frame = CHAIN.assign(a=pd.array([Decimal(f"{v:.2f}") for v in CHAIN.a], money))
    network = MixedBayesianNetwork(DAG([("a", "b"), ("b", "c")])).fit(frame, **QUIET)
    assert network.simulate(5, seed=0).dtypes.equals(frame.dtypes)
    frame.loc[0, "a"] = None
    imputed = network.impute(frame, **QUIET).a
    assert imputed.dtype == money and abs(float(imputed[0]) - CHAIN.a[0]) < 1.5


def test_pgmpys_tests_and_scores_get_what_they_can_take():
    frame = TABLE.assign(a=(10 * CHAIN.a).round().astype(int))
    assert pairs(frame[:200], scoring_method="bic-cg", max_indegree=1) == {"ab", "bc"}
    assert pairs(frame, ci_test="pearsonr", refine=False) == {"ab", "bc"}
    assert pairs(CHAIN, ci_test="log_likelihood", refine=False) >= {"ab", "bc"}
    with pytest.raises(ValueError, match="'pearsonr' needs numbers, but column 'g' holds states"):
        pairs(frame.assign(g=list("uvwx") * 100), ci_test="pearsonr")
    with pytest.raises(ValueError, match="'pearsonr' takes no gaps.*'b'"):
        pairs(frame.assign(b=frame.b.shift()), ci_test="pearsonr")


def test_a_learner_does_not_follow_later_edits():
    frame, weights, discrete = TABLE.copy(), np.ones(400), ["g"]
    learner = H2PC(frame, discrete=discrete, weights=weights)
    frame.loc[:, "b"], weights[:200] = 0.0, 0
    discrete.append("a")
    assert pickle.loads(pickle.dumps(learner)).data.equals(H2PC(TABLE).data)


def test_a_test_and_a_score_do_not_follow_later_edits():
    frame = TABLE.copy()
    held = GSq(frame), BDeu(frame)
    frame.loc[:, "b"] = 0.0
    assert all(pickle.loads(pickle.dumps(item)).data.equals(TABLE) for item in held)


def test_score_takes_the_gaps_that_fit_took():
    frame = TABLE.mask(np.random.default_rng(0).random(TABLE.shape) < 0.05)
    assert causal_discovery.H2PC(return_type="dag", **QUIET).fit(frame).score(frame) == 1


def rows_of(*columns):
    return pd.DataFrame(dict(enumerate(columns))).to_csv(index=False, header=False).splitlines()


@pytest.mark.parametrize(
    "lines",
    [
        LINES,
        rows_of(CHAIN.b, CHAIN.c, CHAIN.a, CHAIN.a + RNG.normal(size=400).round(1)),
        rows_of(*RNG.integers(0, 2, (8, 400))),
        rows_of(*RNG.choice(["low", "mid", "high"], (5, 400))),
        rows_of(*RNG.choice(["y", "n"], (5, 400))),
        rows_of(pd.date_range("2024", periods=400), CHAIN.a, TABLE.g),
    ],
)
def test_a_file_without_a_header_is_refused(lines):
    frame = read(*lines)
    with pytest.raises(ValueError, match="header=None"):
        H2PC(frame)
    with pytest.raises(ValueError, match="header=None"):
        classifier().fit(frame, np.arange(len(frame)) % 2)
    assert len(H2PC(read(*lines, header=None)).data) == 400


@pytest.mark.parametrize(
    "frame",
    [
        CHAIN.set_axis(["9", "10", "11"], axis=1),
        CHAIN.set_axis(["9.5", "10.0", "10.5"], axis=1),
        CHAIN.set_axis([8.5, 9.0, 12.5], axis=1),
        pd.DataFrame(RNG.integers(1, 6, (400, 5)), columns=["1", "1.1", "1.2", "2", "2.1"]),
        CHAIN.set_axis(["2019", "2021", "2020"], axis=1),
        pd.DataFrame(RNG.integers(1, 6, (400, 4)), columns=["3", "1", "4", "2"]),
        pd.DataFrame({name: RNG.choice([name, f"no {name}"], 400) for name in ("tea", "jam")}),
        pd.DataFrame({name: RNG.choice(list("ABC"), 400) for name in "ABC"}),
    ],
)
def test_names_that_resemble_cells_are_still_names(frame):
    assert list(H2PC(frame).data) == list(frame)


def with_subtotals(label, grand_total=False):
    lines = []
    for name, group in TABLE.groupby("g"):
        sums = ",".join(f"{total:.2f}" for total in group[list("abc")].sum())
        lines += [*group.to_csv(index=False, header=False).split(), f"{label.format(name)},{sums}"]
    return read(HEADER, *lines, *[f"Grand Total,{SUMS}"] * grand_total)


@pytest.mark.parametrize("grand_total", [False, True])
@pytest.mark.parametrize("label", ["Subtotal", "Sub-total", "{} Total", "Total {}", "Total"])
def test_subtotals_are_left_out(label, grand_total):
    frame = with_subtotals(label, grand_total)
    with pytest.warns(UserWarning, match="subtotals, so they are left out"):
        found = H2PC(frame)
    assert len(found.data) == 400 and found.bin_edges == H2PC(TABLE).bin_edges
    assert found.state_names["g"] == ["u", "v"]


def test_a_state_called_total_stays_if_its_rows_are_no_sums():
    frame = TABLE.assign(g=np.tile(["total", "subtotal", "none", "partial"], 100))
    frame["dose"] = np.repeat([1, 2], 200)  # balanced, so its sums do agree
    assert len(H2PC(frame).data) == 400


def test_subtotals_among_features_are_no_classes():
    frame = with_subtotals("{} Total")
    y = (frame.a > 10).astype(int).mask(frame.g.str.endswith("Total"), pd.Series(range(402)))
    assert classifier().fit(frame, y).classes_.tolist() == [0, 1]


@pytest.mark.parametrize(
    "cover",
    [
        {"Exported by us": ["On 2026-03-01"]},
        {"Title": ["Author", "Note"], "Survey": ["We", "See the next sheet"]},
    ],
)
def test_the_cover_of_a_workbook_is_refused(cover):
    with pytest.raises(ValueError, match="sheet_name="):
        H2PC(pd.DataFrame(cover))
