"""Cells as people write them: numbers, marks and codes for unknown, and spellings."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pgmpy.base import DAG

from pgmx.estimators import H2PC
from pgmx.inference import FLP
from pgmx.models import MixedBayesianNetwork

pytestmark = pytest.mark.filterwarnings("ignore::pgmx.exceptions.DataWarning")
QUIET = {"show_progress": False}
RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=300)


def learner(cells, **options):
    """Beside a column that is always known, so that no row is empty."""
    return H2PC(pd.DataFrame({"x": cells, "other": np.arange(len(cells)) % 2}), **options)


def floats(cells, **others):
    """The numbers that a learner reads."""
    return H2PC(pd.DataFrame({"x": cells, "z": np.sin(np.arange(len(cells))), **others})).data.x


def states(cells, **options):
    return learner(cells, **options).state_names["x"]


def european(text):
    return text.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "write",
    [
        "{:.2f}".format,
        " {:+.2f}\N{NO-BREAK SPACE}".format,
        "{:.5e}".format,
        "{:,.2f}".format,
        "${:,.2f}".format,
        "{:.2f} €".format,
        "CHF {:.2f}".format,
        "{:.2f}%".format,
        "{:.2f} kg".format,
        "{:.2f}mg/dL".format,
        "{:.2f} °C".format,
        "{:.2f} m²".format,
        "{:,.2f} sq ft".format,
        "${:.2f}/month".format,
        "kr {:.2f}".format,
        lambda v: european(f"{v:.2f}"),
        lambda v: european(f"{v:,.2f} €"),
        lambda v: f"{v:,.2f}".replace(",", "'"),
        lambda v: f"{v:,.2f}".replace(",", "\N{NARROW NO-BREAK SPACE}").replace(".", ","),
        lambda v: f"{v:.2f}".replace("-", "\N{MINUS SIGN}"),
        lambda v: f"({-v:,.2f})" if v < 0 else f"{v:,.2f}",
        lambda v: f"(${-v:,.2f})" if v < 0 else f"${v:,.2f}",
        lambda v: f"-${-v:,.2f}" if v < 0 else f"${v:,.2f}",
        lambda v: f"{-v:.2f}-" if v < 0 else f"{v:.2f}",
        lambda v: v if v < 1500 else f"${v:,.2f}",
        lambda v: Decimal(f"{v:.2f}"),
    ],
)
def test_written_numbers_are_their_values(write):
    values = (1000 * NORMAL).round(2)
    np.testing.assert_allclose(floats([write(v) for v in values]), values)


@pytest.mark.parametrize(
    ("cells", "others", "values"),
    [
        (["1,200", "950", "0.5"], {}, [1200, 950, 0.5]),
        (["1,200", "0,5"], {}, [1.2, 0.5]),
        (["1.200", "0,5"], {}, [1200, 0.5]),
        (["1.200", "2.345"], {}, [1.2, 2.345]),
        (["1,200", "2,345"], {"y": ["1,5", "2,25"]}, [1.2, 2.345]),
        (["12,34,567.5", "1"], {}, [1234567.5, 1]),
        (["1 year", "2.5 years"], {}, [1, 2.5]),
        (["70.5 kg", "71 KG", "72"], {}, [70.5, 71, 72]),
    ],
)
def test_the_other_cells_settle_a_mark(cells, others, values):
    assert floats(cells, **others).tolist() == values


@pytest.mark.parametrize("write", ["${:,}".format, "{:,}".format, lambda v: european(f"{v:,}")])
def test_whole_numbers_with_thousands_marks(write):
    cells = [write(v) for v in range(900, 3000, 50)]
    assert learner(cells, n_bins=2).bin_edges == {"x": [1900]}


def test_a_mark_that_nothing_settles_is_refused():
    with pytest.raises(ValueError, match="'x' holds numbers such as '1,200'.*thousands="):
        learner([f"{v:,}" for v in range(1200, 9000, 37)])


def test_thousands_that_read_csv_took_for_decimals_are_refused():
    text = "\n".join(european(f"{v:,}") for v in range(900, 3000, 37))
    with pytest.raises(ValueError, match="'x'.*thousands='.'"):
        learner(pd.read_csv(io.StringIO(text), names=["x"]).x)


@pytest.mark.parametrize(
    ("usual", "cell"),
    [
        ("{:.1f}", "about 47"),
        ("{:.1f}", "<0.5"),
        ("{:.1f}", "41,5"),
        ("{:.1f}", "1.2k"),
        ("{:.1f} kg", "154 lb"),
        ("${:.1f}", "€20.5"),
        ("{:.1f}%", "0.45"),
        ("{:.0f}", "forty"),
    ],
)
def test_a_cell_that_cannot_be_read_is_named(usual, cell):
    cells = [cell, *(usual.format(v) for v in 50 + 10 * NORMAL)]
    with pytest.raises(ValueError, match="'x' holds numbers, but also") as error:
        learner(cells)
    assert repr(cell) in str(error.value)
    assert cell in states(cells, discrete=["x"])


@pytest.mark.parametrize(
    "names",
    [
        ["0", "1"],
        ["1", "2", "3+"],
        ["2WD", "4WD"],
        ["1st", "2nd", "3rd"],
        ["0.5 mg", "1 mg", "placebo"],
        ["18-24", "25-34", "35-44"],
        [f"{k:04}" for k in range(30)],
        [f"{row}{seat}" for row in range(10, 20) for seat in "ABCD"],
        ["*", "**", "***"],
        ["+", "-"],
        ["DE", "FR", "NA"],
        ["Fe", "Mg", "Na"],
        ["", "x"],
        ["missing", "present"],
        ["Mild", "None", "Severe"],
        ["AA", "Aa", "aa"],
        ["AABB", "AaBb", "aabb"],
        ["A", "a"],
    ],
)
def test_states_that_only_look_like_numbers_marks_or_each_other(names):
    assert states(names * 20) == names


@pytest.mark.parametrize("mark", ["?", " ? ", "*", "-", ".", "", "N/A", "NA", "unknown", "#DIV/0!"])
@pytest.mark.parametrize("clean", [["no", "yes"], [1, 2, 3], [False, True]])
def test_a_mark_among_states_is_a_gap(clean, mark):
    marked = learner([*map(str, clean), mark] * 5)
    assert repr(marked.state_names["x"]) == repr(clean)
    assert marked.describe().gaps["x"] == pytest.approx(1 / (len(clean) + 1))


def test_spellings_are_the_commonest_one():
    cells = ["Yes", "yes", "yes ", "\N{ZERO WIDTH SPACE}YES", " no", "not  sure", "not sure"] * 3
    assert learner(cells).data.x[:7].tolist() == [*["yes"] * 4, "no", "not sure", "not sure"]


@pytest.mark.parametrize("declare", ["categorical", "discrete", "state_names"])
def test_what_is_declared_is_taken_at_its_word(declare):
    names = ["-999", "?", "Yes", "yes"]
    cells = pd.Categorical(names) if declare == "categorical" else names
    options = {"discrete": ["x"], "state_names": {"x": names}}
    assert states(cells, **{k: v for k, v in options.items() if k == declare}) == names


BMI = (27 + 4 * NORMAL).round(1)
INCOME = np.exp(10 + NORMAL).round()


@pytest.mark.parametrize(
    ("values", "codes", "are_gaps"),
    [
        (BMI, [-999], True),
        (BMI, [999.9], True),
        (BMI, [np.float32(999.9)], True),
        (BMI, [99, -1], True),
        (BMI, [7777, 9999], True),
        (INCOME, [-9, -8], True),
        (RNG.integers(1, 6, 300), [98, 99], True),
        (RNG.integers(0, 2, 300), [-99], True),
        (BMI, [0], False),
        (BMI, [500], False),
        (RNG.integers(18, 90, 300), [99], False),
        (RNG.integers(0, 2, 300), [-1], False),
        (RNG.integers(0, 40, 300), [-1], False),
        (INCOME, [9999], False),
        (1000 * NORMAL, [-999], False),
        (RNG.choice([49, 99, 199, 299], 300), [999], False),
    ],
)
def test_a_code_far_from_the_rest_is_a_gap(values, codes, are_gaps):
    cells = np.append(values, codes * 10)
    assert learner(cells).describe().gaps["x"] * len(cells) == pytest.approx(
        10 * len(codes) * are_gaps
    )
    assert learner(cells, continuous=["x"]).describe().gaps["x"] == 0


@pytest.mark.parametrize("is_top", [True, False])
def test_a_top_code_has_rows_like_the_largest_values(is_top):
    rng = np.random.default_rng(1)
    size, noise, other = rng.normal(size=(3, 1000))
    pay = np.where((size if is_top else other) > 2, 99999, np.exp(7 + size / 2).round())
    gaps = H2PC(pd.DataFrame({"pay": pay, "rich": size + noise > 1})).describe().gaps["pay"]
    assert gaps == (0 if is_top else np.mean(other > 2))


def test_adults_capital_gain_keeps_its_top_code(data_folder):
    frame = pd.read_csv(data_folder / "tables" / "adult.tsv", sep="\t", nrows=3000)
    assert H2PC(frame).describe().gaps["cap-gain"] == 0


@pytest.fixture(scope="module")
def shop():
    price = (1000 + 300 * NORMAL).round()
    frame = pd.DataFrame({"price": [european(f"{v:,.2f} €") for v in price]})
    frame["sold"] = np.where(price + RNG.normal(0, 50, 300) < 1100, "yes", "no")
    frame["stock"] = np.where(RNG.random(300) < 0.1, 99, np.where(price < 1000, 5, 20) + NORMAL)
    return H2PC(frame), DAG([("price", "sold"), ("price", "stock")])


@pytest.mark.parametrize("kind", ["mixed", "file", "binned", "binned later"])
def test_a_query_is_read_as_the_table_was(shop, kind):
    shop_learner, dag = shop
    network = shop_learner.to_mixed_network(dag, **QUIET)
    if kind == "file":
        network.to_json(text := io.StringIO())
        network = MixedBayesianNetwork.from_json(io.StringIO(text.getvalue()))
    elif kind != "mixed":
        network = (
            network.to_discrete() if "later" in kind else shop_learner.to_bayesian_network(dag)
        )

    def ask(evidence, variable="sold"):
        return FLP(network).query([variable], evidence, **QUIET).values.tolist()

    assert ask({"price": "1.500 €"}) == ask({"price": 1500}) != ask({"price": 1.5})
    assert ask({"price": 900, "stock": 99}) == ask({"price": 900, "stock": "?"})
    assert ask({"stock": 99}) == ask({}) != ask({"stock": 20})
    with pytest.raises(ValueError, match=r"'\$5'"):
        ask({"price": "$5"})


def test_the_table_that_describes_a_reading_and_its_one_notice():
    frame = pd.DataFrame({"pay": ["$1.50", "$2", "?", "$4"], "ok": ["y", "Y", "n", "y"], "one": 1})
    with pytest.warns(UserWarning) as notices:
        described = H2PC(frame).describe()
    assert described.T.to_dict("list") == {
        "pay": ["number", 3, 0.25, "'?' is a gap; text is read as numbers in $"],
        "ok": ["states", 2, 0, "'Y' is 'y'"],
        "one": ["constant", 1, 0, ""],
    }
    [notice] = notices
    assert all(repr(name) in str(notice.message) for name in frame)


@pytest.mark.parametrize(
    "versions", [["1.1", "1.10", "1.2"], ["1.10", "1.11", "1.9", "2.0"], ["3", "3.1", "3.10"]]
)
def test_version_numbers_stay_apart(versions):
    assert states(versions * 40) == versions
    assert states([*versions, "?"] * 40) == versions


@pytest.mark.parametrize("cells", [["0.5", "0.50", "1.5"], ["1.10", "1.20", "1.05", "1.1"]])
def test_padded_decimals_are_no_versions(cells):
    assert floats(cells * 40).tolist() == [float(cell) for cell in cells * 40]


def test_several_codes_are_named_in_the_plural():
    changes = learner([*NORMAL, -999, -998]).describe().changes
    assert changes["x"] == "-999, -998 are gaps"


@pytest.mark.parametrize("code", [-32768, 65535, 2**31 - 1, 9.96921e36, -3.4028235e38])
def test_the_limit_of_a_number_type_is_a_gap(code):
    assert floats([*NORMAL, code, code]).isna().tolist() == [False] * 300 + [True] * 2


@pytest.mark.parametrize(
    "cells", [["Lab", "Lib", "Nat"], ["APAC", "EMEA", "NA"], ["008.45", "038.9", "401.9"]]
)
def test_states_that_resemble_marks_or_numbers_stay(cells):
    assert states(cells * 40) == cells
