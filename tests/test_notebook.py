"""In a real Jupyter kernel."""

import json
import os
import signal
import threading
import time
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import runner
from reports.pages import Page

TOUR = Path(__file__).parents[1] / "examples/tour.ipynb"


def shown(cell):
    return [out.data["text/html"] for out in cell.outputs if "text/html" in out.get("data", {})]


def printed(cell):
    return "".join(out.get("text", "") for out in cell.outputs)


def test_the_tour_is_stored_without_outputs():
    cells = [cell for cell in json.loads(TOUR.read_text())["cells"] if cell["cell_type"] == "code"]
    assert cells and not any(cell["outputs"] or cell["execution_count"] for cell in cells)


@pytest.mark.slow
def test_the_tour_goes_from_recording_to_a_comparison_and_an_export():
    tour = NotebookClient(nbformat.read(TOUR, 4), timeout=600).execute()

    def cell(code):
        (found,) = (c for c in tour.cells if c.cell_type == "code" and code in c.source)
        return found

    assert len(Page(*shown(cell("runner.inspect("))).images) == 1
    bar, verdict = shown(training := cell("runner.train("))
    assert '<progress value="1.000"' in bar and "step 5,000 of 5,000" in bar
    assert "of 5,000 |" not in printed(training)
    assert "Cloned start" in verdict and len(Page(verdict).images) == 1
    assert "<video" in shown(cell("video="))[0]
    assert sum("<progress" in html for html in shown(cell("runner.sweep("))) == 1
    assert "All steps" in shown(cell("runner.report("))[0]
    assert "run_name" in cell("InferenceSession").outputs[-1].data["text/plain"]
    (alone,) = (path for path in Path("outputs").glob("*/*") if "sweep" not in path.name)
    assert runner.load(alone).result.score > 0.85
    assert "| score" in (alone / "train.log").read_text()


@pytest.mark.slow
def test_interrupting_the_kernel_leaves_a_run_that_resumes():
    begin = """
import runner
settings = {"total_steps": 10**6, "device": "cpu", "tracking.enabled": False}
settings |= {"learner.clone_search": False, "eval.episodes": 1, "learner.buffer_size": 9000}
runner.train("Pendulum-v1", "bundled:pendulum", settings, "run")
"""
    go_on = """
stopped = runner.load("run").result
run = runner.resume("run", settings={"total_steps": stopped.steps + 100})
print(stopped.status, run.result.status, run.result.steps - stopped.steps)
"""
    cells = [nbformat.v4.new_code_cell(code) for code in (begin, go_on)]
    client = NotebookClient(nbformat.v4.new_notebook(cells=cells), timeout=300, allow_errors=True)

    def interrupt():
        metrics, deadline = Path("run/metrics.jsonl"), time.monotonic() + 250
        while time.monotonic() < deadline:
            if metrics.exists() and '"step": 1000' in metrics.read_text():
                break
            time.sleep(0.1)
        os.killpg(client.km.provisioner.pgid, signal.SIGINT)  # as Jupyter's button does

    threading.Thread(target=interrupt, daemon=True).start()
    first, second = client.execute().cells
    assert first.outputs[-1].ename == "KeyboardInterrupt"
    assert "runner.resume(" in first.outputs[-1].evalue
    assert printed(second).endswith("interrupted finished 100\n")
