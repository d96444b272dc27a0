from pathlib import Path

from reports.pages import Page
from runner.reports import write_report


def test_runs_that_saved_their_cloned_start_do_not_pass_for_a_result(add_run, sweep, rows):
    for seed, (start, step) in enumerate([(90, 0), (80, 0), (10, 700)]):
        cloned = {"return_mean": start, "score": start / 100}
        fields = {"policy_step": step, "env_steps": 5000 + seed, "env_resets": 9, "cloning": True}
        add_run(max(start, 70), seed, cloned_start=cloned, **fields)
    (iqm,) = rows(kind="iqm", metric="score")
    assert [float(iqm[key]) for key in ("policy_step", "env_steps")] == [0, 5001]
    assert round(float(iqm["cloned_start"]), 9) == 0.6
    assert [row["cloned_start"] for row in rows(kind="run", metric="score")] == [
        "0.9",
        "0.8",
        "0.1",
    ]
    text = Page(write_report([sweep], Path("page.html"))[0].read_text()).text
    assert "Training added nothing" in text and "2 of 3 for algo=gail" in text
    assert "0.600" in text and "0 2 of 3 at the start 5,001" in text
    alone = Page(write_report([sweep / "0"], Path("page.html"))[0].read_text()).text
    assert "step 0, so training added nothing" in alone and "All steps 5,000" in alone
