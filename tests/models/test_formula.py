"""The features that a formula makes, at the rows of the fit and at new ones."""

import copy
import tracemalloc

import cloudpickle
import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayeszoo import DataError, DataWarning
from bayeszoo.models.data.intake import read_table
from bayeszoo.models.formula.intake import read_formula

X, Z, T = np.array([[1.0, 2, 3, 4, 5, 9], [2, 0, -1, 1, 3, 1], [1, 2, 4, 1, 2, 4]])
RED, GREEN, BLUE = np.tile(np.eye(3), 2)
SIX = np.array([0.0, 1, 1, 0, 0, 1])
DATA = pd.DataFrame(
    {"y": [3.0, 1, 4, 1, 5, 9], "x": X, "z": Z, "t": T, "colour": ["red", "green", "blue"] * 2}
    | {"cyl": [4, 6, 6, 4, 4, 6], "flag": SIX > 0},
    index=list("abcdef"),
)


def read(text, data=DATA, target="numbers", **options):
    return read_formula(text, data, target=target, **options)


def columns_of(text, data=DATA, **options):
    table, formula, _ = read(text, data, **options)
    return dict(zip(formula.features, formula.design(table.X).T, strict=True))


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("x*z", {"x": X, "z": Z, "x:z": X * Z}),
        ("x:z + t", {"t": T, "x:z": X * Z}),
        ("(x + z)*t - x:t - t", {"x": X, "z": Z, "z:t": Z * T}),
        ("(x + z + t)**2 - x:t", {"x": X, "z": Z, "t": T, "x:z": X * Z, "z:t": Z * T}),
        ("(x + z)/t", {"x": X, "z": Z, "x:z:t": X * Z * T}),
        ("x + z + x + z:x + x:z", {"x": X, "z": Z, "z:x": X * Z}),
        ("colour + flag", {"colour=green": GREEN, "colour=red": RED, "flag": SIX}),
        ("C(colour, 'red')", {"colour=blue": BLUE, "colour=green": GREEN}),
        ("C(cyl, reference=6) + C(flag)", {"cyl=4": 1 - SIX, "flag=True": SIX}),
        ("C(cyl, 6) + x:cyl", {"cyl=4": 1 - SIX, "x:cyl": X * (4 + 2 * SIX)}),
        ("C(cyl) + colour - 1",
         {"cyl=4": 1 - SIX, "cyl=6": SIX, "colour=green": GREEN, "colour=red": RED}),
        ("x + x:colour", {"x": X, "x:colour=green": X * GREEN, "x:colour=red": X * RED}),
        ("x:colour",
         {"x:colour=blue": X * BLUE, "x:colour=green": X * GREEN, "x:colour=red": X * RED}),
        ("log(x) + exp(z)", {"log(x)": np.log(X), "exp(z)": np.exp(Z)}),
        ("sqrt(abs(z))", {"sqrt(abs(z))": np.abs(Z) ** 0.5}),
        ("I(x**2) + I(z ^ 3 + 1)", {"I(x**2)": X**2, "I(z ^ 3 + 1)": Z**3 + 1}),
        ("I(-x^2) + I(2**-z*3)", {"I(-x^2)": -(X**2), "I(2**-z*3)": 3 / 2**Z}),
        ("I(x-z-t/2/t) + I(t**2**.5)", {"I(x-z-t/2/t)": X - Z - 0.5, "I(t**2**.5)": T**2**0.5}),
        ("I((x > 2) + (z <= 1))", {"I((x > 2) + (z <= 1))": [0, 1, 2, 2, 1, 2]}),
        ("I(colour != 'blue')", {"I(colour != 'blue')": 1 - BLUE}),
        ("C(x>3)", {"x>3=True": X > 3}),
        ("center(x) + scale(x)", {"center(x)": X - 4, "scale(x)": (X - 4) / 8**0.5}),
        ("poly(z, 2)", {"poly(z, 2)[1]": (Z - 1) / 10**0.5,
                        "poly(z, 2)[2]": ((Z - 1) ** 2 - 5 / 3) / (52 / 3) ** 0.5}),
    ],
)  # fmt: skip
def test_features_are_those_worked_out_by_hand(right, expected):
    found = columns_of(f"y ~ {right}")
    assert list(found) == list(expected)
    assert_allclose(list(found.values()), list(expected.values()), atol=1e-12)


@pytest.mark.parametrize(
    "right",
    ["a*b*x", "a:b", "0 + a:b", "a/b/x", "0 + x:a + b", "a + a:b:x", "poly(x, 4)*a + scale(z):b"],
)
def test_the_matrix_is_formulaics_own_and_of_full_rank(right):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(20_000, 3)), columns=["y", "x", "z"])
    data = data.assign(a=rng.choice(list("pqr"), len(data)), b=rng.choice(list("uv"), len(data)))
    table, formula, _ = read(f"y ~ {right}", data)
    design = np.column_stack([np.ones((len(data), int(formula.has_intercept))), formula(table.X)])
    assert_allclose(design, formulaic.model_matrix(right, data), atol=1e-12)
    assert np.linalg.matrix_rank(design) == design.shape[1]


@pytest.mark.parametrize(("start", "categories"), [("", "reference"), ("0 +", "first_in_full")])
@pytest.mark.parametrize("order", [1, -1])
def test_a_dot_gives_the_other_factories_features_with_no_copy(start, categories, order):
    data = DATA.assign(day=pd.date_range("2024-01-01", periods=6), site="one").iloc[:, ::order]
    table, formula, _ = read(f"y ~ {start} .", data)
    plain = read_table(data.drop(columns="y"), data["y"], target="numbers", categories=categories)
    assert table.coding == plain.coding
    assert formula.features == plain.coding.features
    assert_array_equal(table.X, plain.X)
    assert formula.design(table.X) is table.X


def test_a_dot_leaves_out_columns_that_have_another_role():
    text = "log(y) ~ . - colour - y + offset(log(t)) + offset(2 * z)"
    table, formula, weights = read(text, weights="flag", trials="cyl")
    assert formula.features == formula.inputs == ("x",)
    assert table.coding.features == ("x", "t", "z", "cyl")
    assert (table.target_name, formula.offsets) == ("log(y)", ("log(t)", "2 * z"))
    assert np.shares_memory(formula.design(table.X), table.X)
    assert_allclose(formula.offset(table.X), np.log(T) + 2 * Z)
    assert_allclose(table.y, np.log(DATA["y"]))
    assert_array_equal(formula.column(table.X, "cyl"), DATA["cyl"])
    assert_array_equal(weights, SIX)
    assert "t" in read("y ~ . + log(t) + offset(t)")[1].features


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("x*z + t", {"x:z": ["x", "z"]}),
        ("x + I(x**2) + I(x*x*x/2)", {"I(x**2)": ["x"], "I(x*x*x/2)": ["x", "I(x**2)"]}),
        ("log(x) + I(log(x)**2) + I(x**0.5)", {"I(log(x)**2)": ["log(x)", "I(x**0.5)"]}),
        ("z + I(center(x)**2 + 1) + scale(x)", {"I(center(x)**2 + 1)": ["scale(x)"]}),
        ("poly(x, 2) + I(x/t) + t", {"poly(x, 2)[2]": ["poly(x, 2)[1]"]}),
        ("x*C(cyl) + z", {"x:cyl=6": ["x", "cyl=6"]}),
    ],
)
def test_margins_are_the_features_of_lower_order(right, expected):
    formula = read(f"y ~ {right}")[1]
    named = [[formula.features[j] for j in margin] for margin in formula.margins]
    assert {a: b for a, b in zip(formula.features, named, strict=True) if b} == expected


def test_terms_know_their_features():
    terms = read("y ~ x*colour + poly(z, 2)")[1].terms
    assert terms == {"x": (0,), "colour": (1, 2), "poly(z, 2)": (3, 4), "x:colour": (5, 6)}


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda f: cloudpickle.loads(cloudpickle.dumps(f))]
)
def test_new_rows_reuse_what_was_learned(clone):
    table, formula, _ = read(
        "y ~ poly(x, 2)*colour + scale(z) + C(cyl) + cyl:x + offset(center(t))"
    )
    design, formula, new = formula(table.X), clone(formula), DATA.iloc[[4], ::-1].drop(columns="y")
    for rows in (new, new.iloc[0], new.iloc[0].to_dict(), pl.from_pandas(new)):
        coded, labels = table.rows_to_predict(rows)
        assert_allclose(formula.design(coded, labels), design[[4]])
        assert_allclose(formula.offset(coded, labels), [2 - 7 / 3])
    with pytest.raises(DataError, match=r"C\(cyl\) has the unseen category 5 in row 'e'.*\[4, 6\]"):
        formula.design(*table.rows_to_predict(new.assign(cyl=5)))
    with pytest.raises(DataError, match="lack the column 'x'"):
        table.rows_to_predict(new.rename(columns={"x": "X"}))


@pytest.mark.parametrize("rows", [DATA[:2], DATA[:2][[]]])
def test_an_intercept_alone_needs_only_the_index_of_new_rows(rows):
    table, formula, _ = read("y ~ 1")
    coded, labels = table.rows_to_predict(rows)
    assert (table.X.shape, formula.design(coded).shape, list(labels)) == (
        (6, 0),
        (2, 0),
        ["a", "b"],
    )
    assert_array_equal(formula.offset(coded), [0, 0])
    assert table.rows_to_predict({"x": 1})[0].shape == (1, 0)
    with pytest.raises(DataError, match="one row or many"):
        table.rows_to_predict(DATA.iloc[0])


def test_a_weight_of_two_teaches_what_a_repeated_row_does():
    text, counts = "scale(y) ~ center(z) + scale(t) + poly(x, 3)", [2, 1, 0, 3, 1, 1]
    table, formula, _ = read(text, DATA.assign(w=counts), weights="w")
    repeated, same, _ = read(text, DATA.loc[DATA.index.repeat(counts)])
    assert_allclose(formula(repeated.X), same(repeated.X), atol=1e-12)
    assert_allclose(table.y.repeat(counts), repeated.y)


def test_only_the_columns_in_use_are_checked_and_are_dropped_together():
    data = DATA.assign(notes=[[1], None, "a", 1j, 2, 3], w=1.0, s=1.0)
    for row, name in zip("abce", ["y", "cyl", "w", "s"], strict=True):
        data[name] = data[name].mask(data.index == row)
    with pytest.raises(DataError, match=r"'cyl' has a missing value .* in row 'b'"):
        read("x ~ C(cyl)", data)
    with pytest.warns(DataWarning, match="Dropped 4 of 6"):
        table, formula, w = read(
            "log(y) ~ center(x) + C(cyl)", data, weights="w", se="s", missing="drop"
        )
    assert (list(table.rows), list(table.index), list(w)) == ([3, 5], list("abcdef"), [1, 1])
    assert formula.features == ("center(x)", "cyl=6")
    assert_allclose(formula(table.X), [[-2.5, 0], [2.5, 1]])


@pytest.mark.parametrize(
    ("left", "classes", "codes"),
    [
        ("colour", ("blue", "green", "red"), [2, 1, 0, 2, 1, 0]),
        ("C(colour, 'red')", ("red", "blue", "green"), [0, 2, 1, 0, 2, 1]),
        ("C(cyl)", (4, 6), SIX),
        ("I(y > 3)", (False, True), [0, 0, 1, 0, 1, 1]),
        ("I(colour == 'red')", (False, True), RED),
        ("I(cyl / 2)", (2, 3), SIX),
    ],
)
def test_a_response_of_classes(left, classes, codes):
    table = read(f"{left} ~ x", target="classes")[0]
    assert (repr(table.classes), table.target_name) == (repr(classes), left)
    assert_array_equal(table.y, codes)


def test_a_call_made_twice_in_a_factor_keeps_its_centre():
    table, formula, _ = read("y ~ I(center(x) * center(x))")
    assert_allclose(formula(table.X[:1]), [[9]])


def test_a_change_may_be_regressed_on_its_baseline():
    assert_array_equal(read("I(y - x) ~ x")[0].y, DATA["y"] - X)


def test_c_keeps_large_identifiers_apart():
    data = DATA.assign(code=2**60 + DATA["flag"].astype(int))
    assert_array_equal(columns_of("y ~ C(code)", data)[f"code={2**60 + 1}"], SIX)
    with pytest.raises(DataError, match="too large to tell apart"):
        read("y ~ C(code) + code:x", data)


@pytest.mark.parametrize(
    "name",
    ["log", "class", "net pay", "a`b", 'it\'s "x"', "a\nb", "1", "a+b", ".", "f0", "{x}", ""],
)
def test_any_name_stays_data(name):
    data, quoted = DATA.rename(columns={"x": name}), f"`{name.replace('`', '``')}`"
    found = columns_of(f"y ~ {quoted}*C(flag) + log({quoted})", data)
    assert list(found) == [name, "flag=True", f"log({name})", f"{name}:flag=True"]
    assert_allclose(list(found.values()), [X, SIX, np.log(X), X * SIX])


@pytest.mark.parametrize(
    ("name", "typed"), [("Sepal.Length",) * 2, ("log",) * 2, ("ऊँचाई",) * 2, ("café", "cafe\u0301")]
)
def test_names_that_need_no_backticks(name, typed):
    assert list(columns_of(f"y ~ {typed}", DATA.rename(columns={"x": name}))) == [name]


@pytest.mark.parametrize(
    ("text", "message", "marked"),
    [
        ("y ~ x + color", "no column 'color'. Did you mean 'colour'", "color"),
        ("y ~ x + ", "ends where it needs a column", ""),
        ("y ~ x z", "needs an operator", "z"),
        ("y ~ log(x", "never closed", "log(x"),
        ("y ~ log(x)z", "needs an operator", "z"),
        ("y ~ x --z", "needs an operator", "--"),
        ("y ~ (0 + x)", "a lone 0 or 1", "0"),
        ("y ~ 2:x", r"inside I\(\)", "2"),
        ("y ~ x + (-z)", "For a difference", "z"),
        ("y ~ (x:z)**2", "crossed with itself", "x:z)**2"),
        ("y ~ `x + z", "never closed", "`"),
        ("y ~ x ~ z", "needs an operator", "~"),
        ("x + z", "a response, then ~", "x + z"),
        ("y ~ np.log(x)", "no function 'np.log'", "np.log(x)"),
        ("y ~ log(x, 2)", "takes one expression", "2"),
        ("y ~ z + log(colour)", "holds categories", "colour"),
        ("y ~ I(x == 'a')", "does not hold categories", "'a'"),
        ("y ~ C(colour, 'pink')", "no category 'pink'", "'pink'"),
        ("y ~ x:offset(t)", "added on its own", "offset(t)"),
        ("y ~ x - offset(t)", "cannot be subtracted", "offset(t)"),
        ("y ~ log(poly(x, 2))", "inside another function", "poly(x, 2)"),
        ("log(y) ~ x + sqrt(y)", "cannot also be on the right", "y"),
        ("y + z ~ x", "must be one column", "y + z"),
        ("C(y) ~ x", "response of numbers", "C(y)"),
        ("y ~ x:(1 | colour)", "added on its own", "|"),
        ("y ~ x + 1 | colour", "in parentheses", "|"),
        ("y ~ x - (1 | colour)", "cannot be subtracted", "(1 | colour)"),
        ("y ~ (1 | colour + cyl)", "For crossed factors", "colour + cyl"),
        ("y ~ (1 | color)", "no column 'color'", "color"),
        ("y ~ (1 | colour/colour)", "named twice", "colour"),
        ("y ~ (0 | colour)", "no intercept and no slopes", "0"),
        ("y ~ (. | colour)", "a dot or an offset", "."),
        ("y ~ (| colour)", "terms, a bar and a column", "(| colour)"),
        ("y ~ (s(x) | colour)", "added on its own", "s(x)"),
        ("y ~ (1 | y)", "also be a grouping column", "(1 | y)"),
        ("y ~ z * s(x)", "added on its own", "s(x)"),
        ("y ~ s(x, z)", "A smooth is written", "z"),
        ("y ~ s(x, k=3)", "4 or more", "3"),
        ("y ~ s(x, period=0)", "positive number", "0"),
        ("y ~ s(x, by=z)", r"write by=C\(z\)", "z"),
        ("y ~ s(colour)", "holds categories", "colour"),
        ("y ~ s(x) + s(x, k=5)", "given twice", "s(x, k=5)"),
        ("y ~ x + x^2", r"inside I\(\)", "x^2"),
        ("y ~ x/2", r"inside I\(\)", "2"),
        ("y ~ x*x", "crossed with itself", "x*x"),
        ("y ~ x - z", "For a difference", "z"),
        ("y ~ I(0 < x < 3)", "cannot be chained", "0 < x < 3"),
        ("y ~ I(9**9**9)", "reads no column", "I(9**9**9)"),
        ("y ~ poly(x)", "needs a degree", "poly(x)"),
        ("y ~ poly(x, 1e9)", "needs a degree", "poly(x, 1e9)"),
        ("y ~ poly(t, 3)", "at least 4 different values", "poly(t, 3)"),
        ("y ~ scale(x/x/10)", "at least 2 different values", "scale(x/x/10)"),
        ("y ~ scale(x*1e200)", "too large or too small", "scale(x*1e200)"),
        ("y ~ C(colour) + x:colour", "in one way", "colour"),
        ("y ~ 0", "nothing to fit", "0"),
    ],
)
def test_errors_point_at_the_place(text, message, marked):
    with pytest.raises(DataError, match=message) as caught:
        read(text)
    *_, line, marks = str(caught.value).split("\n")
    assert line == f"    {text}"
    assert line[marks.index("^") : len(marks)] == marked


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("y ~ sqrt(z)", {}, r"sqrt\(z\) is undefined in row 'c', where z is -1\."),
        ("log(z) ~ x", {}, r"log\(z\) is infinite in row 'b', where z is 0"),
        ("y ~ offset(x/z)", {}, "x/z is infinite in row 'b', where x is 2 and z is 0"),
        ("y ~ I(sqrt(z) > 1)", {}, r"sqrt\(z\) is undefined"),
        ("y ~ I(x * 9**9**9)", {}, r"9\*\*9\*\*9 is infinite"),
        ("y ~ I(x*1e200):I(t*1e200)", {}, r"\):I\(t\*1e200\) is infinite in row 'a'"),
        ("y ~ x", {"weights": "z"}, "0 or more, but column 'z' has -1 in row 'c'"),
        ("y ~ x", {"weights": "none"}, "all zero"),
        ("y ~ x", {"weights": "colour"}, "column of numbers"),
        ("y ~ x", {"weights": T}, "name of a column"),
        ("y ~ x", {"trials": "half"}, "whole numbers.* has 0.5 in row 'a'"),
        ("y ~ x", {"trials": "y"}, "both the response and the trials"),
        ("y ~ x", {"se": "z"}, "positive, but column 'z' has 0 in row 'b'"),
        ("y ~ x", {"se": "T"}, "Did you mean 't'"),
        ("y ~ 0 + x", {"needs_intercept": True}, "cannot be left out"),
        ("y ~ x:z + `x:z`", {}, "Two features would be named 'x:z'"),
        ("colour ~ x", {}, "not a number"),
        (DATA, {}, "must be text"),
    ],
)
def test_bad_values_are_named(text, options, message):
    with pytest.raises(DataError, match=message):
        read(text, DATA.assign(none=0, half=X / 2, **{"x:z": T}), **options)


def test_a_bad_new_row_is_named_however_far_down():
    table, formula, _ = read("y ~ log(x)")
    new = pd.DataFrame({"x": np.r_[np.ones(40_000), -2]}, index=np.arange(40_001) + 7)
    with pytest.raises(DataError, match="undefined in row 40007, where x is -2"):
        formula.design(*table.rows_to_predict(new))


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("*".join(f"x{j}" for j in range(30)), "too many terms"),
        (":".join(f"poly(x{j}, 9)" for j in range(6)), "more than 100,000 features"),
        (":".join(f"C(x{j} > 0)" for j in range(20)), "at most 6 sets"),
        ("(" * 5000 + "x0" + ")" * 5000, "nested"),
        ("I(" + "x0*" * 5000 + "1)", "nested"),
        ("I(" + "-" * 5000 + "x0)", "nested"),
        (".**9", "too many terms"),
        ("x0 + " * 30_000, "characters"),
    ],
    ids=lambda text: text[:12],
)
def test_huge_formulas_are_refused(right, message):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 31))).add_prefix("x")
    with pytest.raises(DataError, match=message):
        read(f"x30 ~ {right}", data)


def test_a_design_beyond_the_memory_limit_is_refused(monkeypatch):
    monkeypatch.setenv("BAYESZOO_MEMORY_GB", "5e-6")
    with pytest.raises(MemoryError, match="6 rows of 23 features"):
        read("y ~ x*z*t*colour")


def test_a_tall_table_is_copied_once():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(50_000, 51))).add_prefix("x")
    tracemalloc.start()
    try:
        table = read("x0 ~ .", data)[0]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.2 * table.X.nbytes


def test_a_wide_table_is_read_whole_as_it_is_column_by_column():
    wide = pd.DataFrame(np.arange(24.0).reshape(3, 8), list("abc")).add_prefix("x")
    wide, y = wide.assign(n=[1, 2, 3], flag=[True, False, True]), [1, None, 3]
    with pytest.warns(DataWarning, match="Dropped 1 of 3"):
        whole, by_column = (
            read_table(each, y, target="numbers", missing="drop")
            for each in (wide, wide.astype({"n": "Int64"}))
        )
    assert (whole.coding, list(whole.index)) == (by_column.coding, list("abc"))
    for part in ("X", "y", "rows"):
        assert_array_equal(getattr(whole, part), getattr(by_column, part), strict=True)
    assert_array_equal(whole.rows_to_predict(wide.iloc[::2, ::-1])[0], whole.X)
    with pytest.raises(DataError, match="'n' has an infinite value in row 'b'"):
        whole.rows_to_predict(wide.assign(n=[1, np.inf, 3]))
