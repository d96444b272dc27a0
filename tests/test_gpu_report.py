"""`make gpu-report`, rehearsed, and the manual's figures from it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def report(*words):
    where = {"cwd": ROOT / "benchmarks", "capture_output": True, "text": True}
    out = Path("report.jsonl").absolute()
    command = [sys.executable, "-m", "gpu.report", "device=simulated", f"out={out}", *words]
    done = subprocess.run(command, **where)
    return done, [json.loads(line) for line in out.read_text().splitlines()]


def test_the_manuals_figures_are_those_of_the_stored_report():
    command = [sys.executable, "-m", "gpu.tables", ROOT / "docs/data/gpu-report.jsonl"]
    printed = subprocess.check_output(command, cwd=ROOT / "benchmarks", text=True)
    manual = " ".join((ROOT / "docs/devices.md").read_text().split())
    assert "| Steps a second" in printed and " ".join(printed.split()) in manual


@pytest.mark.slow
def test_the_rehearsal_goes_through_every_part():
    words = ["make", "-o", "install", "gpu-report", f"BIN={Path(sys.executable).parent}"]
    out = Path("report.jsonl").absolute()
    done = subprocess.run(
        [*words, f"ARGS=device=simulated out={out}"], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    findings = [json.loads(line) for line in out.read_text().splitlines()]
    parts = {"machine", "headline", "speed", "determinism", "tests", "doctor"}
    assert {each["part"] for each in findings} == parts
    assert "not measured" not in done.stdout and "Failures: none" in done.stdout
    doctors = [each["checks"] for each in findings if each["part"] == "doctor"]
    assert all(checks["update"] == checks["to_cpu"] == "ok" for checks in doctors)


@pytest.mark.slow
def test_a_report_that_runs_out_of_time_says_what_it_lacks_and_is_not_written_over():
    done, findings = report("minutes=0.18")
    assert done.returncode == 1 and "not measured" in done.stdout
    assert "cut off" in next(each["error"] for each in findings if each["part"] == "headline")
    again, kept = report()
    assert (again.returncode, kept) == (2, findings)
