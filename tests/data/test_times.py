"""Dates, times of day and durations are numbers, and come back as they came."""

import io

import numpy as np
import pandas as pd
import pyarrow
import pytest
from pgmpy.base import DAG

from pgmx.estimators import H2PC
from pgmx.inference import FLP
from pgmx.models import MixedBayesianNetwork

pytestmark = pytest.mark.filterwarnings("ignore::pgmx.exceptions.DataWarning")
QUIET = {"show_progress": False}
RNG = np.random.default_rng(0)
STEPS = RNG.integers(0, 1000, 200)
DAYS = pd.Series(pd.Timestamp("2021-01-01") + pd.to_timedelta(STEPS, "D"))
SPANS = pd.Series(pd.to_timedelta(STEPS, "min"))
MOMENTS = pd.Timestamp("2021-03-27 20:00") + SPANS
FORMS = {
    "days": DAYS,
    "seconds": DAYS.dt.as_unit("s"),
    "days in a zone": DAYS.dt.tz_localize("Europe/Paris"),
    "minutes in a zone": MOMENTS.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
    "arrow days": DAYS.dt.date.astype(pd.ArrowDtype(pyarrow.date32())),
    "arrow moments": MOMENTS.astype(pd.ArrowDtype(pyarrow.timestamp("ms", "Asia/Kolkata"))),
    "months": DAYS.dt.to_period("M"),
    "date objects": DAYS.dt.date,
    "datetime objects": pd.Series([moment.to_pydatetime() for moment in MOMENTS], dtype=object),
    "time objects": (DAYS[0] + SPANS).dt.time,
    "durations": SPANS,
    "timedelta objects": pd.Series([span.to_pytimedelta() for span in SPANS], dtype=object),
    "durations as text": SPANS.map(str),
    "ISO durations": SPANS.map(pd.Timedelta.isoformat),
    "hours past a day": pd.Series([f"{k // 10:02}:{k % 10 * 6:02}:00" for k in STEPS]),
    "ISO with an offset": MOMENTS.dt.strftime("%Y-%m-%dT%H:%M:%S+02:00"),
    "ISO in UTC": MOMENTS.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
    "clock times": (DAYS[0] + SPANS).dt.strftime("%H:%M"),
    "half days": (DAYS[0] + SPANS).dt.strftime("%I:%M %p"),
    "local moments": MOMENTS.dt.strftime("%m/%d/%Y %I:%M %p"),
} | {
    form: DAYS.dt.strftime(form)
    for form in (
        "%Y-%m-%d",
        "%Y-%m",
        "%b %Y",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d-%b-%y",
        "%B %d, %Y",
    )
}


def table(when):
    return pd.DataFrame({"when": when, "rate": STEPS / 10 + np.sin(np.arange(200))})


@pytest.mark.parametrize("form", FORMS)
def test_times_are_numbers_that_come_back_in_their_own_form(form):
    frame = table(FORMS[form])
    fitted = MixedBayesianNetwork(DAG([("when", "rate")])).fit(frame, **QUIET)
    fitted.to_json(text := io.StringIO())
    network = MixedBayesianNetwork.from_json(io.StringIO(text.getvalue()))
    rates = network.predict(frame[["when"]], **QUIET).rate
    assert np.abs(rates - frame.rate).max() < 4

    first = frame.when.iloc[0]
    echoed = network.simulate(1, evidence={"when": first}, seed=0).when
    assert (echoed[0], type(echoed[0]), echoed.dtype) == (first, type(first), frame.when.dtype)
    gapped = frame.assign(when=frame.when.mask(frame.index < 3))[:20]
    imputed = network.impute(gapped, **QUIET)
    assert imputed.when.dtype == frame.when.dtype
    assert imputed.when[3:].equals(frame.when[3:20])
    assert np.abs(network.predict(imputed[["when"]], **QUIET).rate - gapped.rate).max() < 5


@pytest.mark.parametrize("form", ["days", "days in a zone"])
def test_days_stay_whole(form):
    network = MixedBayesianNetwork(DAG([("when", "rate")])).fit(table(FORMS[form]), **QUIET)
    found = [
        network.simulate(200, seed=0).when,
        network.predict({"rate": 50}).when,
        network.predict_quantiles({"rate": 50}, q=0.5)["when_0.5"],
    ]
    assert all((days == days.dt.normalize()).all() for days in found)


def test_evidence_may_write_a_date_in_any_way():
    frame = table(FORMS["days in a zone"]).assign(late=STEPS > 500)
    learner, dag = H2PC(frame), DAG([("when", "late")])
    day = pd.Timestamp("2023-06-15", tz="Europe/Paris")
    ways = [
        day,
        day.tz_convert("UTC"),
        day.date(),
        "2023-06-15",
        "2023-06-14T22:00Z",
        "2023-06-15T00:00+02",
        "15 Jun 2023",
    ]
    for network in learner.to_mixed_network(dag, **QUIET), learner.to_bayesian_network(dag):
        answers = {FLP(network).query(["late"], {"when": way}, **QUIET).values[1] for way in ways}
        assert len(answers) == 1 and answers.pop() > 0.9
        with pytest.raises(ValueError, match="2023"):
            FLP(network).query(["late"], {"when": 2023}, **QUIET)


def test_cut_points_may_be_dates():
    binned = H2PC(table(DAYS), n_bins={"when": ["2022-01-01"]}).data.when
    assert ((binned == "bin1") == (DAYS <= "2022-01-01")).all()


def test_a_day_that_may_be_a_month_is_refused():
    cells = [f"{day:02}/{month:02}/2024" for day in (1, 2) for month in range(1, 13)]
    with pytest.raises(ValueError, match="'when' holds dates such as '01/02/2024'.*dayfirst="):
        H2PC(pd.DataFrame({"when": cells}))


@pytest.mark.parametrize("cell", ["2021-02-30", "last week"])
def test_a_cell_that_is_no_date_is_named(cell):
    with pytest.raises(ValueError, match=f"'when' holds date values, but also '{cell}'"):
        H2PC(table([cell, *FORMS["%Y-%m-%d"][1:]]))


def beside_steps(dates):
    return pd.DataFrame({"when": dates, "y": np.resize(STEPS, len(dates)) + 0.5})


@pytest.mark.parametrize("placeholder", ["1900-01-01", "1970-01-01", "1899-12-30", "2099-12-31"])
@pytest.mark.parametrize(
    "write",
    [lambda d: d, lambda d: d.dt.strftime("%d/%m/%Y"), lambda d: d.dt.tz_localize("Asia/Tokyo")],
)
def test_a_placeholder_date_is_a_gap(placeholder, write):
    is_gap = DAYS.index % 20 == 0
    coded = beside_steps(write(DAYS.mask(is_gap, pd.Timestamp(placeholder))))
    clean = beside_steps(write(DAYS.mask(is_gap)))
    assert H2PC(coded).data.equals(H2PC(clean).data)
    assert f"{placeholder} is a gap" in H2PC(coded).describe().changes["when"]
    assert H2PC(coded, continuous=["when"]).describe().gaps["when"] == 0
    for training in coded, clean:
        net = MixedBayesianNetwork(DAG([("when", "y")])).fit(training)
        assert net.predict(coded[["when"]]).equals(net.predict(clean[["when"]]))


@pytest.mark.parametrize(
    "dates",
    [
        pd.date_range("1900", periods=13, freq="10YS"),
        pd.date_range("1970", periods=200),
        pd.date_range("1969-10", periods=200),
        pd.date_range(end="2099-12-31", periods=80, freq="YE"),
    ],
)
def test_such_a_date_among_its_neighbours_is_real(dates):
    assert H2PC(beside_steps(dates)).describe().gaps["when"] == 0


def test_two_digit_years_are_refused_only_where_their_order_would_be_wrong():
    births = pd.date_range("1940", "2000", periods=200).normalize()
    with pytest.raises(ValueError, match="'when' .* century"):
        H2PC(beside_steps(births.strftime("%d/%m/%y")))
    later = pd.date_range("1975", "2025", periods=200).normalize()
    assert H2PC(beside_steps(later.strftime("%d/%m/%y"))).data.equals(
        H2PC(beside_steps(later)).data
    )


def serial(dates):
    return (dates - pd.Timestamp("1899-12-30")).days


@pytest.mark.parametrize(
    ("name", "frequency"),
    [("Order date", "D"), ("OrderDate", "D"), ("DOB", "D"), ("a", "W"), ("a", "B"), ("a", "ME")],
)
def test_serial_dates_are_known_by_their_name_or_their_calendar(name, frequency):
    dates = pd.date_range("2001", periods=200, freq=frequency)
    with pytest.warns(UserWarning, match="serial dates stay numbers"):
        saved = H2PC(pd.DataFrame({name: serial(dates), "y": STEPS + 0.5}))
    clean = H2PC(pd.DataFrame({name: dates, "y": STEPS + 0.5}))
    assert saved.describe().kind[name] == "number"
    assert saved.estimate().to_undirected().edges == clean.estimate().to_undirected().edges


@pytest.mark.parametrize("name", ["order", "candidate"])
def test_days_that_could_be_ids_get_the_call_that_converts_them(name):
    days = serial(pd.date_range("2001", periods=200))
    with pytest.warns(UserWarning, match=f"'{name}'.*if serial dates.*origin='1899-12-30'"):
        learner = H2PC(pd.DataFrame({name: days, "y": STEPS + 0.5}))
    assert learner.describe().kind[name] == "identifier"
