import bz2
import gzip
import io
import json
import tracemalloc
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pgmx.datasets import load_arff

HEADER = """@relation 'shop: -C 1'
@attribute sale {0,1}
@attribute price numeric
@attribute colour {red,'light blue'}
@data
"""
CLEAN = HEADER + "1,2.5,red\n0,0,'light blue'\n"


def load(text, *arguments, **options):
    return load_arff(io.StringIO(text), *arguments, **options)


def as_lists(frame):
    return {name: [None if pd.isna(v) else v for v in frame[name]] for name in frame}


def column(declaration, *rows):
    text = f"@relation r\n@attribute y {{0,1}}\n@attribute x {declaration}\n@data\n"
    return load(text + "\n".join(rows), 1)[0]["x"]


def test_values_and_types():
    X, Y = load(CLEAN)
    colour = pd.Categorical(["red", "light blue"], ["red", "light blue"])
    assert_frame_equal(X, pd.DataFrame({"price": [2.5, 0.0], "colour": colour}))
    assert_frame_equal(Y, pd.DataFrame({"sale": [1, 0]}))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "\t").replace("@attribute ", "@ATTRIBUTE\t"),
        CLEAN.replace("\n", " % it's 100%, {a} comment\n\n"),
        CLEAN.replace("'", '"'),
        CLEAN.replace("colour {", "colour{").replace("numeric", "REAL [0,9]"),
        HEADER + "'1','2.5','red',,\n0,0e0,light blue,{1}",
        CLEAN.replace(",", " "),
        CLEAN.replace("}", "} {0.5}").replace("numeric", "numeric{ 2e0 }"),
        CLEAN.replace("'light blue'", "light blue"),
        HEADER + "{0 1 1 2.5}{1}\n{1 0 2 'light blue'}\n",
        HEADER + "{0 1,1 2.5}\n{2 'light blue'}\n",
        HEADER + "{ 1\t2.5 , 0 1 },\n{2 light blue}, {1.0}\n",
        HEADER + "{0 1,1 2.5}\n0,0,'light blue'\n",
        HEADER + "1,2.5,red\n{1 0,2 'light blue'}\n",
    ],
)
def test_other_spellings_give_the_same_table(text):
    for found, clean in zip(load(text, sparse=False), load(CLEAN), strict=True):
        assert_frame_equal(found, clean)


def test_quotes_protect_what_is_inside():
    texts = column("string", r"0,'a, b % {2}'", r"0,'it\'s\n'", "0,'?'", "0,?", "0,''", "0,it's")
    assert as_lists(texts.to_frame())["x"] == ["a, b % {2}", "it's\n", "?", None, "", "it's"]
    assert column("string", "{1 'a, 1 b'}")[0] == "a, 1 b"
    assert column("{'?',a}", "0,?", "0,'?'").cat.codes.tolist() == [-1, 0]
    assert column("{' a',a}", "0,' a'", "0, a").cat.codes.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("declaration", "rows", "states", "cells"),
    [
        ("{small large}", ["0,large"], ["small", "large"], ["large"]),
        ("{small large}", [], ["small", "large"], []),
        ("{s m, 'x l'}", ["0,m", "0,'x l'"], ["s", "m", "x l"], ["m", "x l"]),
        ("{s,l} {0.5}", ["0,l"], ["s", "l"], ["l"]),
        ("{0.5}", ["0,0.5"], ["0.5"], ["0.5"]),
        ("{'a} {1'}", ["0,'a} {1'"], ["a} {1"], ["a} {1"]),
        ("{x l, s}", ["0,s", "0,x l", "0,?"], ["x l", "s"], ["s", "x l", None]),
        ("{x l, s}", ["{1 s}", "{}", "{1 x l}"], ["x l", "s"], ["s", "x l", "x l"]),
        ("{x l, x s}", ["0,x s"], ["x l", "x s"], ["x s"]),
    ],
)
def test_values_are_listed_as_in_weka_unless_the_rows_have_spaces(declaration, rows, states, cells):
    found = column(declaration, *rows)
    assert (list(found.cat.categories), as_lists({"x": found})["x"]) == (states, cells)


def test_escapes_are_those_of_java():
    assert column("string", r"0,'\101\b\\\%'")[0] == "A\b\\%"


@pytest.mark.parametrize("piece", [" ", "\t", ",", "'", " '", "\\'", "{", "} ", "1", "% ", "a "])
def test_a_long_line_of_one_piece_is_got_through(piece):
    """With quadratic matching each of these would take minutes."""
    long = piece * 50_000
    for text in (HEADER + f"1,2,'{long}x", HEADER + f"{{{long}x}}", f"@attribute a {{{long}x"):
        with pytest.raises(ValueError, match="line"):
            load(text)
    with suppress(ValueError):
        column(f"{{{long}x}}")


def test_a_value_left_out_is_the_first_declared():
    assert column("{1,0}", "{}", "{1 0}").tolist() == [1, 0]
    assert column("{b,a}", "{}", "{1 a}").tolist() == ["b", "a"]
    assert column("string", "{1 a}", "{}").isna().tolist() == [False, True]


def test_missing_is_not_zero_in_a_sparse_column():
    for declaration in ("numeric", "{0,1}"):
        values = column(declaration, "{1 ?}", "{}", "{1 1}")
        assert values.dtype == pd.SparseDtype(float, 0)
        np.testing.assert_array_equal(values, [np.nan, 0, 1])


def test_nominal_numbers_stay_categories():
    assert column("{3,1,2}", "0,1").cat.categories.tolist() == [3, 1, 2]
    assert column("{007,7}", "0,007").tolist() == ["007"]


@pytest.mark.parametrize(
    ("declaration", "value", "expected"),
    [
        ("date", "2021-03-04T05:06:07", "2021-03-04 05:06:07"),
        ("date 'dd/MM/yyyy'", "01/02/1924", "1924-02-01"),
        ('DATE "yyyy-MM-dd HH:mm:ss.SSS"', '"2021-03-04 15:06:07.250"', "2021-03-04 15:06:07.25"),
        ("date \"yyyy-MM-dd'T'HH:mmZ\"", "2021-03-04T05:06+0100", "2021-03-04 04:06Z"),
        ("date {0.5}", "2021-03-04T05:06:07", "2021-03-04 05:06:07"),
        ("date yy-MM-dd", "1855-3-1", "1855-03-01"),
        ("date yyyyMMddHHmm", "202103040506", "2021-03-04 05:06"),
        ("date HH:mm:ss.SSS", "05:06:07.5", "1970-01-01 05:06:07.005"),
        ("date 'EEE d MMM yyyy h a'", "'Thu 4 March 2021 12 AM'", "2021-03-04 00:00"),
        ("date \"dMMMyyyy h 'o''clock' a\"", '"4mar2021 3 o\'clock pm"', "2021-03-04 15:00"),
        ("date yyyy-MM-dd'T'HHX", "2021-03-04T05-02", "2021-03-04 07:00Z"),
        ("date yyyy-MM-dd'T'HHXXX", "2021-03-04T05Z", "2021-03-04 05:00Z"),
    ],
)
def test_dates(declaration, value, expected):
    dates = column(declaration, f"0,{value}", "0,?")
    assert dates[0] == pd.Timestamp(expected)
    assert dates[1] is pd.NaT


def test_a_short_year_lies_from_80_years_ago_to_20_years_ahead():
    earliest = pd.Timestamp.today().normalize() - pd.DateOffset(years=80)
    margin = pd.Timedelta(days=3)
    expected = [earliest + margin, earliest + pd.DateOffset(years=100) - margin]
    dates = column("date yy-MM-dd", *(f"0,{day:%y-%m-%d}" for day in expected))
    assert dates.tolist() == expected
    assert column("date yy-MM-dd", "0,00-02-29").dt.year.tolist() == [2000]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "\n% note\n1,2.5", "line 8: expected 3 values.*found 2"),
        (HEADER + "1,2,5,red", "line 6: expected 3 values.*found 4"),
        (HEADER + "1,,red", "line 6: 'price' has no value"),
        (HEADER + "1,cheap,red", "line 6: 'price' takes a number, not 'cheap'"),
        (HEADER + "1,2_5,red", "line 6: 'price' takes a number"),
        (HEADER + "1,2,Red", "line 6: 'colour' takes one of .* not 'Red'"),
        (HEADER + "1,2,'light blue", "line 6: the quotes"),
        (HEADER + "1,2,red,{3}", "line 6: the row has the weight 3"),
        (HEADER + "{3 1}", "line 6: column 3 is past the last"),
        (HEADER + "{-1 1}", "line 6: expected a column number"),
        (HEADER + "{1}", "line 6: expected a column number"),
        (HEADER + "{1 1,1 2}", "line 6: column 1 is given twice"),
        (HEADER + "{0 1,1 2", "line 6: .*no closing"),
        (HEADER.replace("colour", "price"), "line 4: .*'price' is declared twice"),
        (HEADER.replace("numeric", "relational"), "line 3: 'price' has the type 'relational'"),
        (HEADER.replace(" numeric", ""), "line 3: .*a name and a type"),
        (HEADER.replace("numeric", "date ww"), "line 3: 'ww' in the date pattern"),
        (HEADER.replace("red,", "red,red,"), "line 4: 'colour' declares 'red' twice"),
        (HEADER.replace("@data\n", ""), "line 4: the file ends before @data"),
        (HEADER.replace("'}", "'} {heavy}"), "line 4: only a weight"),
        (HEADER.replace("numeric", "date d/M") + "1,30/2,red", "line 6: .*a date like d/M"),
        (HEADER.replace("'", "") + "1,2,light blue\n1,2,blue", "line 7: .*'light blue'.*'blue'"),
        ("", "is empty"),
        ("sale,price\n1,2\n", "line 1: expected @relation"),
        (CLEAN.replace("-C 1", ""), "no -C in its relation; pass labels="),
        (CLEAN.replace("-C 1", "-C 4"), "4 labels from 3 attributes"),
        (CLEAN.replace("-C 1", "-C 1-weka.filters.unsupervised.attribute.Remove-R1"), "removed"),
    ],
)
def test_errors_name_the_line_and_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        load(text)


def test_ways_to_name_the_labels(tmp_path):
    nested = '<labels xmlns="urn:x"><label name="colour"><label name="price"/></label></labels>'
    assert list(load(CLEAN, io.StringIO(nested))[1]) == ["price", "colour"]
    assert list(load(CLEAN, ["colour", "sale"])[1]) == ["colour", "sale"]
    assert list(load(CLEAN, "colour")[1]) == list(load(CLEAN, -1)[1]) == ["colour"]
    (tmp_path / "shop.xml").write_text(nested)
    for name in ("shop.arff", "shop-train.arff"):
        (tmp_path / name).write_text(CLEAN)
        assert list(load_arff(tmp_path / name)[0]) == ["sale"], "the XML file outranks -C"
    with pytest.raises(ValueError, match="'color'.*Did you mean 'colour'"):
        load(CLEAN, ["color"])
    with pytest.raises(ValueError, match="more than once"):
        load(CLEAN, ["sale", "sale"])
    with pytest.raises(ValueError, match="not well-formed XML.*line 1"):
        load(CLEAN, io.StringIO("<labels>"))


def test_open_files_are_read_and_left_open(tmp_path):
    (tmp_path / "shop.arff.gz").write_bytes(gzip.compress(CLEAN.encode()))
    (tmp_path / "shop.xml").write_text('<labels><label name="colour"/></labels>')
    for mode in ("rb", "rt"):
        with gzip.open(tmp_path / "shop.arff.gz", mode) as file:
            assert as_lists(load_arff(file)[1]) == {"colour": ["red", "light blue"]}
            assert not file.closed


@pytest.mark.parametrize(("suffix", "library"), [("gz", gzip), ("bz2", bz2), ("GZ", gzip)])
def test_compressed_paths(tmp_path, suffix, library):
    text = (CLEAN + "%\n" * 1000).encode()
    path = tmp_path / f"shop-train.arff.{suffix}"
    path.write_bytes(packed := library.compress(text))
    (tmp_path / "shop.xml").write_text('<labels><label name="colour"/></labels>')
    assert_frame_equal(load_arff(path, max_unpacked_bytes=len(text))[0], load(CLEAN, -1)[0])
    with pytest.raises(ValueError, match="raise max_unpacked_bytes="):
        load_arff(path, max_unpacked_bytes=len(text) - 1)
    for broken in (text, packed[:-20], packed[:20] + bytes(20) + packed[40:]):
        path.write_bytes(broken)
        with pytest.raises(ValueError, match="cannot be unpacked"):
            load_arff(path)


def test_another_encoding_must_be_named():
    content = CLEAN.replace("price", "coût").encode("latin-1")
    with pytest.raises(ValueError, match="line 3: .*not utf-8 text; pass encoding="):
        load_arff(io.BytesIO(content))
    assert "coût" in load_arff(io.BytesIO(content), encoding="latin-1")[0]


def test_a_sparse_file_never_takes_a_dense_table():
    n_rows, n_columns = 21_000, 1_000
    header = "".join(f"@attribute w{j} {'{0,1}' if j % 2 else 'real'}\n" for j in range(n_columns))
    rows = "".join(f"{{{i % n_columns} 1}}\n" for i in range(n_rows))
    file = io.StringIO(f"@relation 'r -C 500'\n{header}@data\n{rows}")
    tracemalloc.start()
    X, Y = load_arff(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n_rows * n_columns / 2
    assert X["w998"].sum() == Y["w1"].sum() == 21


def test_many_nominal_columns_stay_sparse_too():
    more = "".join(f"@attribute w{j} {{no,yes}}\n" for j in range(1_000))
    header = HEADER.replace("@data", f"@attribute note string\n@attribute n {{5,7}}\n{more}@data")
    rows, empty = "{2 'light blue',3 hi}\n{2 ?,4 7}\n{}\n", "{}\n" * 10_000
    expected = as_lists(load(header + rows)[0].iloc[:, :4])
    X = load(header + rows + empty)[0].iloc[:, :4]
    assert as_lists(X[:3]) == expected
    assert expected["colour"] == ["light blue", None, "red"]
    assert [X[name].sparse.npoints for name in X] == [0, 2, 1, 1]
    assert load(header + empty + "{2 ?}")[0]["colour"][0] == "red"
    assert load(header + empty)[0]["colour"].tolist() == ["red"] * 10_000


def test_shared_cases(data_folder):
    cases = json.loads((data_folder / "arff-cases" / "expected.json").read_bytes())
    assert cases
    for name, expected in cases.items():
        if "error_names" in expected:
            with pytest.raises(ValueError, match=expected["error_names"]):
                load_arff(data_folder / "arff-cases" / name)
        else:
            X, Y = load_arff(data_folder / "arff-cases" / name)
            assert list(as_lists(X).items()) == list(expected["X"].items())
            assert list(as_lists(Y).items()) == list(expected["Y"].items())


@pytest.mark.parametrize(
    ("name", "shape"),  # rows, features, labels and label combinations, as Mulan publishes them
    [
        ("emotions", (593, 72, 6, 27)),
        ("scene", (2407, 294, 6, 15)),
        ("yeast", (2417, 103, 14, 198)),
        ("slashdot", (3782, 1079, 22, 156)),
        ("genbase", (662, 1186, 27, 32)),
        ("medical", (978, 1449, 45, 94)),
        ("enron", (1702, 1001, 53, 753)),
        ("bibtex", (7395, 1836, 159, 2856)),
        ("corel5k", (5000, 499, 374, 3175)),
    ],
)
def test_public_data_sets(data_folder, name, shape):
    parts = [load_arff(path) for path in (data_folder / "multilabel").glob(f"{name}*.arff")]
    Y = pd.concat([Y for _, Y in parts])
    assert (len(Y), parts[0][0].shape[1], Y.shape[1], len(Y.drop_duplicates())) == shape
