import csv

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from recordings import clean, left_out, names, noise, read

VALUES = np.round(noise(40, 2) * [10, 3000], 2)
HEADER = "time,Fz,Cz\n"
BODY = "".join(f"{t / 250:.3f},{a:.2f},{b:.2f}\n" for t, (a, b) in enumerate(VALUES))
PLAIN = HEADER + BODY
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",")
GROUPED = HEADER + "".join(f'{t / 250:.3f},{a:.2f},"{b:,.2f}"\n' for t, (a, b) in enumerate(VALUES))


def save(unbraid, text, encoding="utf-8"):
    (unbraid.folder / "x.csv").write_bytes(text.encode(encoding))


def with_column(name, cells):
    return "".join(
        f"{cell},{line}\n" for cell, line in zip([name, *cells], PLAIN.splitlines(), strict=True)
    )


def with_line(number, line, text=PLAIN):
    lines = text.splitlines()
    return "\n".join([*lines[: number - 1], line, *lines[number:]])


SAME = {
    "plain": PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "tabs": PLAIN.replace(",", "\t"),
    "spaces": PLAIN.replace(",", "   ").replace("\n", " \n  "),
    "bars": PLAIN.replace(",", " | "),
    "semicolons": EUROPEAN,
    "commas between tabs": EUROPEAN.replace(";", "\t"),
    "quoted commas": '"' + EUROPEAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands": GROUPED,
    "typographic minus": PLAIN.replace("-", "\u2212"),
    "trailing separator": PLAIN.replace("\n", ",\n"),
    "empty rows": PLAIN.replace("\n", "\n\n,,\n", 5) + ",,\n",
    "title": f"Session 4, 2024\n\nSubject,7,\n{PLAIN}",
    "padded title": f"2024,,\n,,\n{PLAIN}",
    "comments": "# made today\n% and saved\n" + PLAIN.replace("\n0.020", "\n# pause\n0.020"),
    "commented header": "# " + PLAIN,
    "separator line": "sep=;\n" + EUROPEAN,
    "units row": f"{HEADER}s,uV,uV\n{BODY}",
    "units in names": f"time (s),Fz [uV],Cz (µV)\n{BODY}",
    "no units": f"{HEADER}-,-,-\n{BODY}",
    "no-break spaces": PLAIN.replace(",", ",\u00a0"),
    "group row": f",EEG,EEG\n{PLAIN}",
    "footer": PLAIN + "Total,1,2\nEnd of export\n",
    "pandas index": with_column("", range(40)),
    "row names": HEADER
    + "".join(f'"{i + 1}",{line}\n' for i, line in enumerate(BODY.splitlines())),
    "notes": with_column("note", ['"two\nlines, ""quoted"""', '5" disk', *["ok"] * 38]),
}


@pytest.mark.parametrize("form", SAME)
def test_a_table_as_people_save_it(unbraid, form):
    save(unbraid, SAME[form])
    values, described = read(unbraid, "x.csv")
    assert_array_equal(values, VALUES)
    assert (names(described), described["rate"], described["segments"]) == (["Fz", "Cz"], 250, 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_encodings(unbraid, encoding):
    save(unbraid, f"time,Fä,Cz\ns,µV,°C\n{BODY}", encoding)
    channels = read(unbraid, "x.csv")[1]["all_channels"]
    assert [(c["name"], c["unit"]) for c in channels] == [("time", "s"), ("Fä", "µV"), ("Cz", "°C")]


def test_another_encoding_is_named(unbraid):
    save(unbraid, f"time,Лоб,Темя\n{BODY}", "cp1251")
    assert names(read(unbraid, "x.csv --encoding cp1251")[1]) == ["Лоб", "Темя"]


def test_standard_input_and_output(unbraid):
    assert unbraid("convert - -o -", input=BODY).stdout.splitlines()[:2] == [
        "time,ch1,ch2",
        "0.000,{},{}".format(*VALUES[0]),
    ]


@pytest.mark.parametrize("mark", ["", "NaN", "NA", "n/a", "-", "?", "null", "#N/A", "#DIV/0!"])
def test_missing_values(unbraid, mark):
    save(unbraid, with_line(2, f"0.000,{mark},1"))
    assert_array_equal(read(unbraid, "x.csv")[0], [[np.nan, 1], *VALUES[1:]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (with_line(9, "0.028,oops,1"), 'line 9, column Fz: "oops"'),
        (with_line(1, "0.000,oops,1", BODY), "line 1,"),
        ("about 1.5,2.5,3.5\n4.5,5.5,6.5\n7.5,1.5,2.5\n", "line 1,"),
        ("a\0,\0b\0", "--encoding"),
        (with_line(9, "0.028,1"), "line 9 has 2 cells"),
        (with_line(9, "0.028,1,2,3"), "line 9 has 4 cells"),
        (with_line(9, "0.028,1,5,2.25"), "line 9 has 4 cells"),
        (with_line(2, "0.000,oops,1.25").replace(",", "\t"), 'line 2, column Fz: "oops"'),
        ("oops\t1.25\n" + "1.5\t2.5\n3.5\t0.5\n" * 9, "line 1,"),
        (with_line(1, "0.000,1.25,oops", BODY).replace(",", "\t"), "line 1,"),
        ("a\tb\nERR 1\t2.5\n" + "1.5\t2.5\n" * 9, 'line 2, column a: "ERR 1"'),
        (with_line(4, "lost,lost,lost"), "line 4,"),
        ("level\n1.5\n2.5\nlost\n" + "3.5\n4.5\n" * 20, "line 4,"),
        (PLAIN + "time,Cz,Fz\n" + BODY, "line 42 begins a block with other columns"),
        (f"Rate=,250\n{PLAIN}Rate=,500\n{PLAIN}", "line 43 begins a block at 500 Hz"),
        (EUROPEAN.replace(";", ","), "decimal commas"),
        ("a\tb\n1,234\t5,678\n2,345\t6,789\n", "--decimal"),
        (HEADER, "no rows of numbers"),
        ("\n \n", "blank"),
    ],
    ids=range(19),
)
def test_a_fault_is_named_with_its_line(unbraid, text, cause):
    save(unbraid, text)
    unbraid.refuses("info x.csv", 1, cause)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a\tb\n1,234\t5\n", "--decimal comma", [[1.234, 5]]),
        ("a\tb\n1,234\t5\n", "--decimal point", [[1234, 5]]),
        ("level\n1,5\n-2,25\n", "", [[1.5], [-2.25]]),
        ("1,5\n-2,25\n", "", [[1, 5], [-2, 25]]),
        ("0,1,2\n0.5,1.5,2.5\n", "", [[0.5, 1.5, 2.5]]),
        ("0,1,2\n7,3,5\n", "", [[0, 1, 2], [7, 3, 5]]),
        ("a,b\nx,2\n1,3\n4,5\n", "--exclude a", [[2], [3], [5]]),
    ],
)
def test_doubtful_cases(unbraid, text, options, expected):
    save(unbraid, text)
    assert_array_equal(read(unbraid, f"x.csv {options}")[0], expected)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("n", np.arange(40) % 32, "a counter"),
        ("Marker", np.arange(40) // 9 % 2, "a trigger"),
        ("class", np.arange(40) // 20, "a label"),
        ("stamp", 1.7e12 + np.arange(40) * 4, "a clock"),
        ("who", ["Ann"] * 40, "text"),
        ("spare", [""] * 40, "empty"),
        ("rare", [1.5, *[""] * 39], "mostly empty"),
        ("T", noise(40, 1, 1)[:, 0], None),
        ("Marker1 X", noise(40, 1, 1)[:, 0], None),
        ("energy", np.cumsum(noise(40, 1, 1) ** 2), None),
    ],
)
def test_what_is_no_signal_is_left_out(unbraid, name, cells, reason):
    save(unbraid, with_column(name, cells))
    assert left_out(read(unbraid, "x.csv")[1]).get(name) == reason


STEPS = np.arange(2000)
CLOCKS = {
    "rounded": ("time", np.round(STEPS / 256, 3), 256, 1),
    "milliseconds": ("time_ms", STEPS * 4, 250, 1),
    "no unit": ("time", STEPS * 4, None, 1),
    "gap": ("t", (STEPS + (STEPS >= 700)) / 100, 100, 2),
    "trials": ("t", STEPS % 500 / 100, 100, 4),
    "packets": ("timestamp", 1.7e9 + STEPS // 10 / 25, 250, 1),
    "long packets": ("timestamp", 1.7e9 + STEPS // 16 / 16, 256, 1),
    "iso": ("when", np.datetime64("2024-03-09T23:59:55") + STEPS.astype("m8[ms]") * 5, 200, 1),
    "midnight": (
        "when",
        [str(np.datetime64("2024-03-09T23:59:55") + t)[11:] for t in STEPS.astype("m8[ms]") * 5],
        200,
        1,
    ),
}


@pytest.mark.parametrize("form", CLOCKS)
def test_the_clock_gives_rate_and_segments(unbraid, form):
    name, times, rate, segments = CLOCKS[form]
    save(
        unbraid,
        f"{name},x\n"
        + "".join(f"{t},{x}\n" for t, (x,) in zip(times, noise(2000, 1), strict=True)),
    )
    described = read(unbraid, "x.csv")[1]
    assert (names(described), described["rate"] or None, described["segments"]) == (
        ["x"],
        rate,
        segments,
    )


def test_joined_files_are_segments_and_match_by_name(unbraid):
    save(unbraid, PLAIN + PLAIN)
    (unbraid.folder / "y.csv").write_text("time,Cz,Fz\n" + BODY)
    values, described = read(unbraid, "x.csv y.csv")
    assert_array_equal(values, np.vstack([VALUES, VALUES, VALUES[:, ::-1]]))
    assert described["segments"] == 3


def test_removing_nothing_gives_the_same_text(unbraid):
    text = '% Sample rate = 250 Hz\nid;a;b;note\n;µV;µV;\n007;1,5;-2;"x; ""y"""\n008;NaN;1e-07;\n'
    save(unbraid, text)
    clean(unbraid, "x.csv", "y.csv")
    assert (unbraid.folder / "y.csv").read_text() == text
    assert read(unbraid, "y.csv")[1]["rate"] == 250


def test_text_stays_text_in_a_spreadsheet(unbraid):
    save(unbraid, "=1+1,@b,note\n1.5,-2.5,=cmd|x\n2.5,3.5,-a\n")
    clean(unbraid, "x.csv", "y.csv")
    with (unbraid.folder / "y.csv").open() as file:
        assert list(csv.reader(file)) == [
            ["'=1+1", "'@b", "note"],
            ["1.5", "-2.5", "'=cmd|x"],
            ["2.5", "3.5", "'-a"],
        ]
    assert names(read(unbraid, "y.csv")[1]) == ["=1+1", "@b"]


@pytest.mark.parametrize("extension", ["csv", "tsv", "txt"])
def test_a_large_table_is_exact_on_any_number_of_threads(unbraid, extension):
    values = noise(20_000) * 10.0 ** np.array([-14, 0, 20])
    unbraid.save("x.npy", values)
    for threads in (1, 3):
        unbraid(f"convert x.npy --rate 256 --threads {threads} -o y.{extension}")
        written = np.loadtxt(
            unbraid.folder / f"y.{extension}",
            delimiter="," if extension == "csv" else None,
            skiprows=1,
        )
        assert_array_equal(written, np.column_stack([np.arange(20_000) / 256, values]))
        back, described = read(unbraid, f"y.{extension} --threads {threads}")
        assert_array_equal(back, values)
        assert described["rate"] == 256
