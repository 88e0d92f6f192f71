"""How the command line reads a file: rightly if it has one reading, and otherwise not at all."""

import json
import unicodedata
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayeszoo as bz
from bayeszoo.commands.cells import typed
from bayeszoo.commands.reading import read_cells
from bayeszoo.commands.source import Source
from bayeszoo.commands.totals import refuse_totals

TABLE = pd.DataFrame(
    {
        "day": pd.date_range("2024-01-05", periods=10, freq="13D"),
        "mass": [1250.5, 980.25, 1710, 1422.75, 1105.5, 2050.25, 870.5, 1330, 1615.75, 1190.25],
        "y": [3.5, 2.2, 5.1, 4.5, 2.7, 6.5, 1.9, 3.8, 5.4, 3.1],
        "town": ["Nîmes", "Oslo"] * 5,
    }
)
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
SEMI = CLEAN.replace(",", ";")
FIT = "fit linear_regression data.csv --target y --seed 1 --draws 20 --json"


@pytest.fixture
def run(run_on):
    return lambda command, content=CLEAN: run_on(command, content)


@pytest.fixture
def read(tmp_path):
    def table(content, **options):
        source = Source(tmp_path / "data.csv", **options)
        source.path.write_text(content, "utf-8")
        cells = read_cells(source)
        refuse_totals(cells, source)
        return typed(cells, source).reset_index(drop=True)

    return table


def assert_refused(result, *words):
    assert result.exit_code == 2, result.output
    assert all(word in result.stderr.splitlines()[-1] for word in words), result.stderr


def dated(form):
    return TABLE.to_csv(index=False, date_format=form)


def column_of(*cells):
    return "x;y\n" + "".join(f"{cell};a\n" for cell in cells)


@pytest.mark.parametrize(
    "content",
    [
        "sep=,\n" + CLEAN,
        "sep=~\n" + CLEAN.replace(",", "~"),
        '"sep=;"\n' + SEMI,
        "Survey\n" + CLEAN,
        "Survey, first wave\n\n" + SEMI,
        "Survey;;;\n;;;\nExported;2024-06-01;;\n" + SEMI,
        "# Source: a, b, c, d\n# Wave 1\n" + CLEAN,
        ",Measured,,Place\n" + CLEAN,
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("Oslo", '"Oslo" '),
        SEMI.replace(".", ","),
        TABLE.to_csv(index=False, float_format="{:,}".format),
        TABLE.to_csv(index=False, sep=";", float_format="{:,}".format).translate({44: 46, 46: 44}),
        TABLE.to_csv(index=False, float_format="{:_}".format).replace("_", "\u00a0"),
        TABLE.assign(mass=TABLE["mass"].map("${:,.2f}".format)).to_csv(index=False),
        TABLE.assign(y=TABLE["y"].map("{:.0%}".format)).to_csv(index=False),
        CLEAN.replace("980.25", "９８０．２５"),
        *map(dated, ["%Y/%m/%d", "%Y.%m.%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%Y"]),
        *map(dated, ["%B %d, %Y", "%a, %d %b %Y", "%d%b%Y", "%m/%d/%Y 12:00 AM"]),
        CLEAN.replace("2024-01-05", "2024年1月5日").replace("2024-01-18", "2024-1-18"),
    ],
)
def test_a_file_with_one_reading_is_read(read, content):
    pd.testing.assert_frame_equal(read(content), read(CLEAN), check_exact=True)
    pd.testing.assert_frame_equal(read(content), TABLE, check_dtype=False)


def test_a_separator_line_and_year_first_dates_give_the_same_fit(run):
    expected = run(FIT).stdout
    assert "beta[day]" in expected
    assert run(FIT, "sep=,\n" + CLEAN).stdout == expected
    assert run(FIT + " --skip-rows 1", "sep=,\n" + CLEAN).stdout == expected
    assert run(FIT, dated("%Y/%m/%d")).stdout == expected


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Survey\n" + CLEAN, "Row 2 is taken for the header"),
        (dated("%m/%d/%Y"), "'01/18/2024' in row 3, so the month comes first"),
        (SEMI.replace(".", ","), "the decimal mark is a comma"),
        ('a,b\n"1,250",0.5\n980,1.5\n', "'1,250' in row 2, which is read as 1250"),
        ("a;b\n1.250;0,5\n980;1,5\n", "'1.250' in row 2, which is read as 1250"),
        ('a\n1\n""\n2\n', "starting with row 3"),
    ],
)
def test_what_is_inferred_is_said(read, capsys, content, note):
    read(content)
    assert note in capsys.readouterr().err


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        ("1/31/2024 1:05 PM", "2024-01-31 13:05"),
        ("2024-01-31 12:30:15 am", "2024-01-31 00:30:15"),
        ("31 Jan 2024 09:15:00 +02:00", "2024-01-31 07:15Z"),
        ("2024-01-31 09:15:00 UTC", "2024-01-31 09:15Z"),
        ("Sept 3rd, 2024", "2024-09-03"),
        ("March 2024", "2024-03-01"),
        ("03/2024", "2024-03-01"),
        ("2024-Q3", "2024-07-01"),
        ("05/05/2024", "2024-05-05"),
    ],
)
def test_spellings_of_a_time(read, cell, time):
    assert read(column_of(cell))["x"][0] == pd.Timestamp(time)


@pytest.mark.parametrize("cells", [("2010/11", "2011/12"), ("May", "June"), ("007", "12")])
def test_labels_that_resemble_dates_or_numbers_stay_labels(read, cells):
    assert tuple(read(column_of(*cells))["x"]) == cells


@pytest.mark.parametrize(
    ("cells", "message", "options", "last"),
    [
        (
            ["01/01/2024", "01/02/2024 09:30"],
            "'01/02/2024 09:30' in row 3.*--date-format %d/%m/%Y.*%m/%d/%Y",
            {"date_format": "%d/%m/%Y"},
            pd.Timestamp("2024-02-01 09:30"),
        ),
        (
            ["31-Jan-24"],
            "'31-Jan-24' in row 2.*--date-format %d-%b-%y",
            {"date_format": "%d-%b-%y"},
            pd.Timestamp("2024-01-31"),
        ),
        (["980", "1,250"], "'1,250' in row 3.*--decimal . if it is 1250", {"decimal": "."}, 1250),
        (["980", "1.250"], "'1.250' in row 3.*--decimal , if it is 1250", {"decimal": ","}, 1250),
    ],
)
def test_two_readings_get_the_row_the_value_and_the_fix(read, cells, message, options, last):
    with pytest.raises(ValueError, match=message):
        read(column_of(*cells))
    assert read(column_of(*cells), **options)["x"].iloc[-1] == last


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (column_of("13/01/2024", "14/01/2024", "01/15/2024"), "'01/15/2024' in row 4"),
        (column_of("2024/01/30", "2024/02/30"), "'2024/02/30' in row 3"),
        (column_of("2024-01-01 09:00Z", "2024-01-01 10:00"), "row 3.*UTC offset"),
        (column_of("1,5", "2,5", "lost"), "'lost' in row 4"),
        (column_of("1,5", "2,5", "3.5"), "'3.5' in row 4"),
        ("a;b\n1,5;2.5\n", "'1,5' in row 2.*'b' has decimal points"),
        ("a\tb\n1.250\t2,5\n", "'1.250' in row 2.*--decimal"),
        ("2024-01-01,3.5\n2024-01-02,4\n", "--no-header"),
        (CLEAN + "Source: a survey\nWave 1\n", "Row 12 .*--skip-footer 2"),
    ],
)
def test_a_file_with_no_reading_is_refused(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@settings(max_examples=30)
@given(
    st.lists(st.dates(pd.Timestamp("1900").date(), pd.Timestamp("2100").date()), min_size=1),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m-%d-%Y", "%Y/%m/%d", "%d %B %Y"]),
)
def test_dates_are_refused_just_when_day_and_month_could_swap(days, form):
    cells = pd.DataFrame({"x": [day.strftime(form) for day in days]}, dtype=object)
    source = Source(Path("data.csv"))
    could_swap = all(d.day <= 12 for d in days) and any(d.day != d.month for d in days)
    if could_swap and form not in ("%Y/%m/%d", "%d %B %Y"):
        with pytest.raises(ValueError, match="--date-format"):
            typed(cells, source)
    else:
        assert list(typed(cells, source)["x"].dt.date) == days


def with_quotes(**towns):
    lines = CLEAN.splitlines()
    for row, town in towns.items():
        at = int(row.removeprefix("row")) - 1
        lines[at] = f"{lines[at].rpartition(',')[0]},{town}"
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    ("content", "row"),
    [
        (with_quotes(row8='"Oslo'), 8),
        (with_quotes(row11='"Oslo').rstrip(), 11),
        (with_quotes(row4='"Oslo', row7='"Oslo'), 4),
        (with_quotes(row4='"Oslo', row7='Oslo"'), 4),
        (with_quotes(row4='"Oslo', row7='"Oslo"'), 4),
        (with_quotes(row3='"Oslo') + CLEAN * 500, 3),
    ],
    ids=range(6),
)
def test_an_open_quote_is_an_error_with_its_row(run, content, row):
    assert_refused(run(FIT, content), f"Row {row}", "quote")


def test_a_cell_may_hold_a_line_break_or_an_inch_mark(read):
    table = read('x,note\n1,"12 High St\nLeeds, UK"\n2,5" disk\n')
    assert list(table["note"]) == ["12 High St\nLeeds, UK", '5" disk']


def summary_row(statistic, label, table=TABLE):
    return pd.DataFrame([{"town": label, **table[["mass", "y"]].agg(statistic).round(2)}])


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([TABLE, summary_row("sum", "Yhteensä")], "Row 12 holds the totals.*--skip-footer 1"),
        ([TABLE, summary_row("mean", "Keskiarvo")], "Row 12 holds the means"),
        ([TABLE, summary_row("sum", "")], "Row 12 holds the totals"),
        ([TABLE, summary_row("sum", "Total").assign(mass=13525.0)], "Row 12 holds the totals"),
        ([TABLE, summary_row("min", "a"), summary_row("mean", "b")], "Row 13 .*--skip-footer 2"),
        ([TABLE, summary_row("sum", "a"), summary_row("mean", "b")], "Row 12 .*--skip-footer 2"),
        ([summary_row("sum", "World"), TABLE], "Row 2 holds the totals"),
        ([TABLE[:4], summary_row("sum", "All"), TABLE[4:]], "Row 6 holds the totals"),
        ([TABLE[:6], summary_row("sum", "North", TABLE[:6]), TABLE[6:]], "Row 8 holds the totals"),
    ],
)
def test_a_row_of_totals_or_means_is_named(read, parts, message):
    table = pd.concat(parts)[["town", "mass", "y"]]
    with pytest.raises(ValueError, match=message):
        read(table.to_csv(index=False))
    with pytest.raises(ValueError, match=message):
        read(table.to_csv(index=False, sep=";", decimal=","))


def test_a_total_can_be_skipped_or_kept(run):
    plain = TABLE.drop(columns="day")
    content = pd.concat([plain, summary_row("sum", "Total")]).to_csv(index=False)
    assert_refused(run(FIT, content), "Row 12", "--skip-footer 1", "--keep-totals")
    assert_refused(run(FIT + " --columns mass --drop-missing", content), "Row 12")
    assert run(FIT + " --skip-footer 1", content).stdout == run(FIT, plain.to_csv()).stdout != ""
    assert "beta[town=Total]" in run(FIT + " --keep-totals", content).stdout


@pytest.mark.parametrize(
    "content",
    [
        "firm,sales\nShell,386.2\nBP,248.9\nEni,132.5\nRepsol,75.1\nTotal,263.3\n",
        "dose,cells\n" + "".join(f"{0.1 * 2**i:g},{2**i}\n" for i in range(9)),
        "a,b,y\n150,10,3.1\n200,10,4.2\n150,30,5.5\n200,30,7.9\n175,20,4.6\n",
        "a,b,c\n1,2,5\n5,4,1\n2,3,4\n4,3,2\n3,3,3\n",
        "n\n0\n1\n0\n0\n1\n0\n2\n",
        "price\n0\n5000\n0\n0\n5000\n0\n10000\n",
        pd.Series([316.1, 317.3, 317.6, 317.5, 316.4, 316.9, 317.7, 319.3]).diff().to_csv(),
    ],
    ids=["a firm", "doubling", "a centre point", "middling", "counts", "a lattice", "differences"],
)
def test_ordinary_rows_are_not_taken_for_totals(read, content):
    assert len(read(content)) == content.count("\n") - 1


@pytest.mark.parametrize("name", ["faithful", "iris", "mcycle", "nile", "pima", "wine"])
def test_no_bundled_data_set_has_a_total(read, name):
    table = bz.datasets.load(name)
    for rows in (8, 30, len(table)):
        assert len(read(table[:rows].to_csv(index=False))) == rows


def test_two_spellings_of_an_accent_are_one_category(run):
    decomposed = unicodedata.normalize("NFD", "Nîmes")
    assert run(FIT, CLEAN.replace("Nîmes", decomposed, 2)).stdout == run(FIT).stdout != ""


def test_a_columns_name_is_found_in_either_spelling_of_its_accent(run):
    content = CLEAN.replace("mass", unicodedata.normalize("NFD", "größe"))
    assert "beta[größe]" in json.loads(run(FIT + " --columns größe", content).stdout)


@pytest.mark.parametrize("label", ["oslo", "Oslo.", "Ｏｓｌｏ", "Os\u200blo"])
def test_labels_that_nearly_match_get_a_warning(run, label):
    result = run(FIT, CLEAN.replace("Oslo", label, 1))
    (warning,) = [line for line in result.stderr.splitlines() if "Column 'town'" in line]
    assert warning.startswith("Warning: ")
    assert "'Oslo'" in warning
    assert repr(label) in warning
    assert sum(name.startswith("beta[town") for name in json.loads(result.stdout)) == 2


def test_numbers_with_units_and_compact_dates_get_a_warning(run):
    weights = TABLE.assign(mass=[f"{n % 5 + 60} kg" for n in range(10)]).to_csv(index=False)
    assert "'mass' is read as labels, such as '60 kg'" in run(FIT, weights).stderr
    assert "pass --date-format %Y%m%d" in run(FIT, dated("%Y%m%d")).stderr
    assert run(FIT + " --date-format %Y%m%d", dated("%Y%m%d")).stdout == run(FIT).stdout


def test_the_text_na_in_parquet_is_a_label(run):
    command = FIT.replace(".csv", ".parquet")
    TABLE.assign(town=["DE", "NA"] * 5).to_parquet("data.parquet")
    assert "beta[town=NA]" in json.loads(run(command).stdout)
    TABLE.assign(town=["DE", "NA"] * 4 + ["DE", None]).to_parquet("data.parquet")
    assert_refused(run(command), "'town'", "missing", "row 10")


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("data.xlsx")


@pytest.mark.parametrize(
    ("rows", "row"),
    [
        ([["x"], [1.5], ["#DIV/0!"], [2], [4]], 3),
        ([["x"], [1.5], [2], [4], ["#N/A"]], 5),
        ([["x", "y"], [1.5, 2], ["#REF!", 3], [2, 7], [4, 1]], 3),
        ([[], ["x", "y"], [1.5, 2], [], ["#REF!", "#VALUE!"], [2, 7], [4, 1]], 5),
    ],
)
def test_an_error_cell_is_missing(run, rows, row):
    workbook(*rows)
    command = "fit dirichlet_process data.xlsx --target x --draws 20"
    assert_refused(run(command), "missing", f"row {row}.")
    source = Source(Path("data.xlsx"))
    values = typed(read_cells(source), source)["x"]
    assert (list(values.dropna()), list(values.index[values.isna()])) == ([1.5, 2, 4], [row])


def test_an_error_cell_saved_as_text_is_missing(run):
    assert (
        "Dropped 1 of 10" in run(FIT + " --drop-missing", CLEAN.replace("980.25", "#NUM!")).stderr
    )


def test_a_workbook_that_converted_only_some_dates_is_refused(run):
    workbook(["day", "y"], [pd.Timestamp("2024-12-01"), 1], ["13/01/2024", 2], ["14/01/2024", 5])
    assert_refused(run(FIT.replace(".csv", ".xlsx")), "row 3", "swapped")


def test_new_rows_are_not_read_with_another_decimal_mark_in_silence(run):
    run(FIT + " --columns mass --out fit.nc", CLEAN.replace(",", "\t").replace(".", ","))
    assert_refused(run("predict fit.nc data.csv", "mass\n1.250\n"), "'1.250'", "--decimal")
