"""The inputs that the scripts in ../shared/cases write, which have their right values with them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from runner.cli.main import main

SCRIPTS = Path(__file__).parents[3] / "shared" / "cases"
FIGURES = ("episodes", "transitions", "return_mean", "terminated", "success_rate")


@pytest.mark.slow
@pytest.mark.skipif(not SCRIPTS.is_dir(), reason="the scripts are absent")
@pytest.mark.parametrize("script", ["make_cases.py", "make_more_cases.py"])
def test_every_case_gives_its_values(script, monkeypatch, capsys):
    quiet = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    subprocess.run([sys.executable, SCRIPTS / script, "cases"], check=True, env=quiet)
    monkeypatch.syspath_prepend(SCRIPTS)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name, case in json.loads(Path("cases/cases.json").read_text()).items():
        status = main(["inspect", *case["settings"], "json=true"])
        out, err = capsys.readouterr()
        if status or "refuses" in case:
            words = case.get("refuses") or case.get("or_refuses", ())
            assert status == 2 and any(word in err for word in words), (name, err)
            continue
        found = json.loads(out)
        for figure in case.keys() & FIGURES:
            assert found[figure] == (case[figure] and pytest.approx(case[figure], 1e-4)), name
        assert found["return_mean"] in case.get("return_one_of", [found["return_mean"]]), name
        if "action_max" in case:
            assert found["fields"]["actions"]["max"] == case["action_max"], name
        assert any(word in " ".join(found["warnings"]) for word in case.get("warns", [""])), name
