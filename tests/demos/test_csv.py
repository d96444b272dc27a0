import numpy as np
import pandas as pd
import pytest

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
    "joined files": "\n".join([HEADER, *ROWS[:6], HEADER, *ROWS[6:]]).encode(),
    "columns reversed": TABLE.iloc[:, ::-1].assign(note="a, b\nc").to_csv(index=False).encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_reads_like_the_clean_file(how, tmp_path):
    (tmp_path / "d.csv").write_bytes(SAVED[how])
    assert_holds(read(tmp_path / "d.csv"), EPISODES, finals=False)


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
    with pytest.raises(InputError, match=r"holds 'cos', 'sin', 'speed'.*demos\.keys\.observations"):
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


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_cell(""), "'observations_1' is NaN or empty at line 6"),
        (with_cell("-inf"), "'observations_1' is infinite at line 6"),
        (with_cell("oops"), "'observations_1' is 'oops' at line 6, which is not a number"),
        (with_cell("1,5"), "line 6 has 8 cells, but the header on line 2 has 7"),
        (with_cell("1.234", GERMAN, ";"), r"ambiguous.*'observations_1' is 1\.234 at line 6"),
        ('obs,action\n"1,234",1\n', "ambiguous: 'obs' is 1,234 at line 2"),
        ("obs,reward\n1,(0.5)\n", r"'reward' is '\(0\.5\)' at line 2"),
        ("obs,act\n[1 2 3],1\n[1 2],1\n", "'obs' has 2 values at line 3 and 3 at line 2"),
        ("ep,obs,act\na,1,1\n,1,1\n", "'ep' is NaN or empty at line 3"),
        (CLEAN[:-30], "line 17 has . cells, but the header on line 1 has 7.*cut off"),
        ("\n".join(ROWS), "not a table with a header"),
        (HEADER, "has a header, but no rows"),
        (CLEAN.replace("observations_1", "other"), "but no number 1"),
        (CLEAN.replace("observations_1", "observations_0"), "two columns 'observations_0'"),
        ('{"obs": [1, 2], "actions": [1, 2]}', "JSON"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_table_is_refused_by_line(text, message, tmp_path):
    (tmp_path / "d.csv").write_text(text)
    with pytest.raises(InputError, match=rf"d\.csv.*{message}"):
        read(tmp_path / "d.csv")
