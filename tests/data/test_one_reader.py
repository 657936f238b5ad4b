"""H2PC, the classifiers and the label factor searches read the same odd table alike."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from pgmx.classifiers import FLPClassifier
from pgmx.estimators import H2PC, ILFCompo

pytestmark = pytest.mark.filterwarnings("ignore::pgmx.exceptions.DataWarning")
QUIET, LABELS = {"n_jobs": 1, "show_progress": False}, ["late", "lost"]
rng = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "price": rng.uniform(900, 3000, 200).round(2),
        "weight": np.where(np.arange(200) % 25 == 3, np.nan, rng.uniform(1, 9, 200).round(1)),
        "boxes": rng.integers(1, 5, 200),
        "by": rng.choice(["air", "rail", "sea"], 200),
    }
)
CLEAN["late"] = (CLEAN.price + rng.normal(0, 400, 200) > 2000).astype(int)
CLEAN["lost"] = np.where((CLEAN.late == 1) ^ (rng.random(200) < 0.15), "yes", "no")


def with_line(line):
    lines = CLEAN.to_csv(index=False).splitlines()
    return pd.read_csv(io.StringIO("\n".join([*lines[:50], line, *lines[50:]])))


def shouted(cells):
    return cells.where(cells.index % 7 > 0, cells.str.upper() + " ")


ODD = {
    "money": CLEAN.assign(price=CLEAN.price.map("${:,.2f}".format)),
    "marks": CLEAN.assign(weight=CLEAN.weight.map("{} kg".format).replace("nan kg", "?")),
    "a code": CLEAN.fillna(-999),
    "spellings": CLEAN.assign(by=shouted(CLEAN.by), lost=shouted(CLEAN.lost)),
    "an identifier": CLEAN.assign(order=[f"no. {i}" for i in range(200)]),
    "a blank row": with_line(",,,,,"),
    "a repeated header": with_line(",".join(CLEAN)),
}


def edges(frame):
    return set(H2PC(frame).estimate(**QUIET).edges())


def p_values(frame):
    return ILFCompo(frame, LABELS).estimate(**QUIET).tests["log_p_value"]


def classifier(frame):
    model = FLPClassifier(LogisticRegression(solver="newton-cholesky"), "independent", **QUIET)
    return model.fit(frame.drop(columns=LABELS), frame[LABELS])


@pytest.mark.parametrize("kind", ODD)
def test_an_odd_table_gives_the_answers_of_the_clean_one(kind):
    assert edges(ODD[kind]) == edges(CLEAN) != set()
    assert_allclose(p_values(ODD[kind]), p_values(CLEAN))
    found, expected, rows = classifier(ODD[kind]), classifier(CLEAN), CLEAN.assign(order="new")
    assert_allclose(found.predict_proba(rows), expected.predict_proba(rows))
    assert found.predict(rows).values.tolist() == expected.predict(rows).values.tolist()


@pytest.mark.parametrize("read", [H2PC, p_values, classifier])
def test_an_ambiguous_column_is_refused_by_all(read):
    with pytest.raises(ValueError, match="'sent'.*either day or month"):
        read(CLEAN.assign(sent=["01/02/2024", "03/04/2024"] * 100))


def test_marks_in_a_row_without_labels_leave_whole_numbers_numbers():
    found, expected = classifier(with_line("-,-,-,-,,")), classifier(CLEAN)
    assert_allclose(found.predict_proba(CLEAN), expected.predict_proba(CLEAN))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_matrix_is_searched_as_its_table_is(form):
    X = pd.DataFrame(CLEAN[["price", "weight", "boxes"]].fillna(-999).to_numpy())
    found, expected = (ILFCompo.from_xy(own, CLEAN[LABELS]) for own in (form(X.to_numpy()), X))
    pd.testing.assert_frame_equal(found.estimate(**QUIET).tests, expected.estimate(**QUIET).tests)
