"""The part of the page that tells how one run went."""

from pathlib import Path

import numpy as np
import pytest

from odd_tasks import odd
from reports.pages import Page, svg_texts
from runner import demos
from runner.reports import write_report
from runner.reports.features import read_features
from runner.reports.records import read_records
from runner.reports.run_details import run_details
from runner.runs.folder import RunFolder
from running import WHOLE_RECIPE, custom, finish, tiny
from tasks import expert_arrays


def page_of(folder):
    return Page(write_report([folder], Path("page.html"))[0].read_text())


def save_states(folder, names, expert, policy):
    scale = {"mean": np.full(len(names), 100.0), "deviation": np.full(len(names), 10.0)}
    np.savez(folder.states_file, names=names, states=expert, policy_states=policy, **scale)


@pytest.mark.filterwarnings("ignore:.*WARN")
def test_a_real_run_with_no_reward_shows_all_that_it_found():
    arrays = {key: value for key, value in expert_arrays("Reach", 4).items() if key != "rewards"}
    demos.save(Path("unpaid.npz"), **arrays)
    result = finish(
        "run", *tiny(), *WHOLE_RECIPE, *odd("Unpaid"), "demos.path=unpaid.npz", "env.probe_steps=0"
    )
    assert result.return_mean is result.score is None
    page = page_of(Path("run"))
    distances = result.expert_distance, result.cloned_start["expert_distance"]
    row = "Expert distance {:.3f} {:.3f} {:.3f}".format(*distances, result.expert_own_distance)
    assert row in page.text
    assert f"Cloning was on. The saved policy is that of step {result.policy_step}" in page.text
    assert all(f"observation[{index}] gap" in page.text for index in range(4))
    texts = set(svg_texts(page.images[0]))
    assert {"expert distance", "episode length", "terminated", "success rate"} <= texts
    assert {"discriminator accuracy", "cloned start", "saved policy", "expert"} <= texts
    assert "return" not in texts and "Too few seeds" not in page.text


def test_features_are_named_by_key_and_by_cell():
    finish("run", *tiny("bc"), *custom("Cockpit", 1), "env.probe_steps=0", "total_steps=1")
    names = [feature.name for feature in read_features(RunFolder("run").states_file)]
    assert len(set(names)) == len(names)
    assert names[0].endswith("[0]") and names[-1].endswith("cell 7,7]")


def test_the_saved_policy_is_marked_at_its_own_step_and_advice_stays_text(add_run):
    figures = {"expert_distance": 0.5, "expert_own_distance": 0.25, "policy_step": 400}
    folder = add_run(80, cloned_start={"expert_distance": 3.0}, advice=["<b>On</b>."], **figures)
    panel = run_details(*read_records([folder.path])).panels[1]
    assert (panel.title, panel.curves) == ("expert distance", {"": [(0, 3), (1000, 2)]})
    assert (panel.saved, panel.expert, panel.cloned_start) == ((400, 0.5), 0.25, 3)
    assert "<b>On</b>." in page_of(folder.path).text


def test_histograms_share_their_bins_and_the_widest_gap_is_named(add_run):
    folder = add_run(80)
    save_states(folder, ["still", "<i>"], [[0, 0], [0, 1]], [[0, 1], [0, 1], [0, 1], [0, 3]])
    still, moved = read_features(folder.states_file)
    assert (still.gap, still.policy) == (0, still.expert)
    # Half the mass moves from 0 to 1, and a quarter from 1 to 3.
    assert (moved.low, moved.high, moved.gap) == (100, 130, 1)
    assert (moved.expert[0], moved.expert[8]) == (0.5, 0.5)
    assert (moved.policy[8], moved.policy[-1]) == (0.75, 0.25)
    assert "The widest gaps are in <i>, still." in page_of(folder.path).text


@pytest.mark.parametrize("status", [None, "interrupted"])
def test_a_run_that_has_not_finished_shows_its_curves_and_no_old_states(status, add_run):
    folder = add_run(80, status=status)
    save_states(folder, ["old"], [[0]], [[1]])
    page = page_of(folder.path)
    assert "return" in svg_texts(page.images[0])
    assert "Where the policy goes" not in page.text


@pytest.mark.parametrize("contents", [b"", b"PK\x03\x04", b"cos\nsystem\n."])
def test_damaged_states_cost_the_page_only_its_histograms(contents, add_run):
    folder = add_run(80)
    folder.states_file.write_bytes(contents)
    assert "states.npz cannot be read" in page_of(folder.path).text
