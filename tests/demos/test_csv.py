import numpy as np
import pandas as pd
import pytest

from demos.played import SWING, play
from demos.samples import assert_holds, flat, frame, read, record
from runner.errors import InputError

EPISODES = record()
TABLE = frame(flat(EPISODES, "next_observations"))
CLEAN = TABLE.to_csv(index=False)
GERMAN = TABLE.to_csv(index=False, sep=";", decimal=",")
HEADER, *ROWS = CLEAN.splitlines()

SAVED = {
    "semicolons": GERMAN.replace("True", "WAHR").replace("False", "FALSCH").encode(),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=",").encode(),
    "tabs in UTF-16": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "BOM and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "index column": TABLE.to_csv().encode(),
    "title": f"Démonstrations;;\n\nObservations\n2024;3\n{GERMAN}".encode("cp1252"),
    "empty rows": "\n".join([HEADER, "", *ROWS[:3], ",,,,,,", " ", *ROWS[3:], "", ""]).encode(),
    "spaces": CLEAN.replace(",", " , ").upper().encode(),
    "savetxt": ("# " + TABLE.astype(float).to_csv(index=False, sep=" ")).encode(),
    "comments": "\n".join(
        [HEADER, "# day 1, run a", *ROWS[:6], "#TODO", f"# {ROWS[0]}", *ROWS[6:]]
    ).encode(),
    "joined files": "\n".join([HEADER, *ROWS[:6], HEADER, *ROWS[6:]]).encode(),
    "columns reversed": TABLE.iloc[:, ::-1].assign(note="a, b\nc").to_csv(index=False).encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_reads_like_the_clean_file(how, tmp_path):
    (tmp_path / "d.csv").write_bytes(SAVED[how])
    assert_holds(read(tmp_path / "d.csv"), EPISODES, finals=False)


@pytest.mark.parametrize("how", [{"header": False, "index": False}, {"index": False}, {}])
def test_a_table_with_no_header_or_with_numbers_for_one(how, tmp_path):
    table = frame(flat(play(SWING), "next_observations"))
    table.set_axis(range(7), axis=1).to_csv(tmp_path / "d.csv", **how)
    assert_holds(read(tmp_path / "d.csv", SWING), play(SWING), finals=False)


@pytest.mark.parametrize("as_cell", [np.array, np.ndarray.tolist])
def test_vectors_in_single_cells(as_cell, tmp_path):
    arrays = flat(EPISODES)
    cells = {name: [as_cell(row) for row in a] if a.ndim > 1 else a for name, a in arrays.items()}
    pd.DataFrame(cells).to_csv(tmp_path / "d.csv")
    assert_holds(read(tmp_path / "d.csv"), EPISODES)


def test_a_last_row_of_each_episode_with_its_observation_only(tmp_path):
    tables = [
        frame({"obs": e.observations}).join(frame(flat([e], "observations", "next_observations")))
        for e in EPISODES
    ]
    pd.concat(tables).to_csv(tmp_path / "d.csv", index=False)
    assert_holds(read(tmp_path / "d.csv"), EPISODES)


def test_keys_name_the_columns(tmp_path):
    (tmp_path / "d.csv").write_text("\n".join(["cos,sin,speed,u,pay,fell,late", *ROWS]))
    with pytest.raises(InputError, match=r"only 'cos .*'sin .*'speed .*demos\.keys=\{observations"):
        read(tmp_path / "d.csv")
    keys = {"observations": ["cos", "sin", "speed"], "actions": "u", "rewards": "pay"}
    demos = read(tmp_path / "d.csv", keys=keys | {"terminals": "fell", "timeouts": "late"})
    assert_holds(demos, EPISODES, finals=False)


@pytest.mark.parametrize("reward", ["-1,234.5", "-1.234,5", "−1\xa0234,5", "-1'234.5"])
def test_thousands_that_are_beyond_doubt(reward, tmp_path):
    (tmp_path / "d.csv").write_text(
        f"o0;o1;o2;action;reward;done\n1;2;3;1;{reward};1\n", "utf-8-sig"
    )
    assert read(tmp_path / "d.csv").return_mean == -1234.5


def with_cell(value, text=CLEAN, delimiter=","):
    lines = text.splitlines()
    cells = lines[4].split(delimiter)
    lines[4] = delimiter.join([cells[0], value, *cells[2:]])
    return "\n".join(["Title", *lines])


ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#NAME?", "#WERT!", "#NV", "#¡REF!", "####", "#n/a"]


def stray_quotes(row=ROWS[0], header=HEADER):
    notes = ['"hm' if number in (2, 8) else "ok" for number in range(12)]
    return "\n".join([f"{header},note", *(f"{row},{note}" for note in notes)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_cell(""), "'observations_1' is NaN or empty at line 6"),
        (with_cell("-inf"), "'observations_1' is infinite at line 6"),
        (with_cell("oops"), "'observations_1' is 'oops' at line 6, which is not a number"),
        (with_cell("1,5"), "line 6 has too many cells"),
        (with_cell("1.234", GERMAN, ";"), r"ambiguous.*'observations_1' is 1\.234 at line 6"),
        ('obs,action\n"1,234",1\n', "ambiguous: 'obs' is 1,234 at line 2"),
        ("obs,reward\n1,(0.5)\n", r"'reward' is '\(0\.5\)' at line 2"),
        ("obs,act\n[1 2 3],1\n[1 2],1\n", "'obs' has 2 values at line 3 and 3 at line 2"),
        ("ep,obs,act\na,1,1\n,1,1\n", "'ep' is NaN or empty at line 3"),
        (CLEAN[:-30], "line 17 has fewer than 7 cells.*cut off"),
        (with_cell("1,5,6,7"), "line 6 has too many cells"),
        (with_cell('"0.5'), "line 6 has .*a quote that is never closed"),
        *(
            (CLEAN.replace(ROWS[4], f"{error},{ROWS[4].partition(',')[2]}"), "at line 6")
            for error in ERRORS
        ),
        (stray_quotes(), "line 4 has a stray quote, which swallows 6 more lines"),
        (stray_quotes("[1 2 3],0", "obs,act"), "line 4 has a stray quote"),
        (HEADER, "has no rows"),
        ("(0.5),(0.25),1\n0.5,0.25,1\n", r"'column 0' is '\(0\.5\)' at line 1"),
        (CLEAN.replace("observations_1", "other"), "but no number 1"),
        (CLEAN.replace("observations_1", "observations_0"), "two columns 'observations_0'"),
        ('{"obs": [1, 2],\n"actions": [1, 2}', "is not JSON.*line 2"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_table_is_refused_by_line(text, message, tmp_path):
    (tmp_path / "d.csv").write_text(text)
    with pytest.raises(InputError, match=rf"d\.csv.*{message}"):
        read(tmp_path / "d.csv")
