"""Ranking by success rate and by distance, and the marks that a comparison carries."""

import shutil
from pathlib import Path

import pytest

from reports.pages import Page, svg_texts
from runner.reports import write_report
from runner.runs.record import RunInfo

RELEASED = Path(__file__).parents[1] / "runs" / "format-1"


@pytest.fixture
def add_unpaid(add_run):
    def add(learner, seed, distance, success=None, final=None, **more):
        figures = {"expert_distance": distance, "episode_length": 50.0}
        figures |= {} if success is None else {"success_rate": success}
        return add_run(final, seed, learner=learner, expert=None, **figures, **more)

    return add


def page_of(sweep):
    return Page(write_report([sweep], Path("page.html"))[0].read_text())


def pairs(found, first="setting"):
    return [(row[first], float(row["value"])) for row in found]


def test_the_closest_setting_wins_and_the_table_has_the_saved_policy(add_unpaid, rows, sweep):
    for seed, (far, near) in enumerate([(0.5, 0.25), (1.0, 0.75)]):
        add_unpaid("sac", seed, far, expert_own_distance=0.125)
        add_unpaid("ppo", seed, near, expert_own_distance=0.125)
    ranked = pairs(rows(kind="iqm", metric="expert_distance"))
    assert ranked == [("learner=ppo", 0.5), ("learner=sac", 0.75)]
    # 0.25 beats both of the other's runs, and 0.75 beats one.
    assert pairs(rows(kind="improvement")) == [("learner=ppo", 0.75), ("learner=sac", 0.25)]
    assert pairs(rows(kind="curve", setting="learner=ppo"), "step") == [("0", 3), ("1000", 2)]
    assert pairs(rows(kind="expert"), "metric") == [("expert_distance", 0.125)]
    page = page_of(sweep)
    assert "#1 learner=ppo 2 0.500 [0.250, 0.750] – – – 50 [50, 50] 10.0 off" in page.text
    assert "Ranked by expert distance." in page.text and "Expert 0.125" in page.text
    assert {"expert distance (IQM, 95% interval)", "expert"} <= set(svg_texts(page.images[0]))


@pytest.mark.parametrize(
    ("rates", "order", "figure"),
    [((0.5, 1, 1), "cba", "success_rate"), ((1, 1, 1), "acb", "expert_distance")],
)
def test_success_comes_first_and_distance_breaks_its_ties(rates, order, figure, add_unpaid, rows):
    for name, distance, rate, final in zip("abc", (0.1, 0.3, 0.2), rates, (1, 3, 2), strict=True):
        add_unpaid(name, 0, distance, rate, final)
    assert "".join(row["setting"][-1] for row in rows(kind="iqm", metric="return")) == order
    assert {row["metric"] for row in rows(kind="improvement") + rows(kind="curve")} == {figure}


def test_with_a_score_the_return_ranks_whatever_the_distance(add_run, rows):
    add_run(10, learner="a", expert_distance=0.1, success_rate=1.0)
    add_run(90, learner="b", expert_distance=0.9, success_rate=0.0)
    assert pairs(rows(kind="iqm", metric="score")) == [("learner=b", 0.9), ("learner=a", 0.1)]


def test_settings_are_ranked_across_environments_that_have_no_reward(add_unpaid, rows, sweep):
    for env, learner, distance in [("A", "a", 1), ("B", "a", 2), ("A", "b", 0.5), ("B", "b", 1.5)]:
        add_unpaid(learner, 0, distance, env=env)
    assert pairs(rows(kind="iqm", env="")) == [("learner=b", 1), ("learner=a", 1.5)]
    assert "Across environments A, B. Ranked by expert distance." in page_of(sweep).text


def test_runs_with_no_figure_in_common_are_listed_and_not_compared(add_run, add_unpaid, sweep):
    add_unpaid("a", 0, 0.5)
    add_run(-10, learner="b")
    text = page_of(sweep).text
    assert "#1 learner=b" in text and "Probability of improvement" not in text
    assert "because some of their runs have no return: learner=a." in text


def test_distances_to_different_data_come_with_a_warning(add_unpaid, sweep):
    first, second = add_unpaid("a", 0, 0.5), add_unpaid("b", 0, 0.7)
    assert "different demonstrations" not in page_of(sweep).text
    for folder, letter in ((first, "a"), (second, "b")):
        folder.write_info(RunInfo(demos_sha256=64 * letter))
    assert "learn from different demonstrations" in page_of(sweep).text


def test_cloning_is_marked_in_runs_of_the_release_too(rows, sweep):
    for name, old, new in [
        ("plain", "", ""),
        ("term", "bc_weight: 0.0", "bc_weight: 0.5"),
        ("bc", "name: gail\n", "name: bc\n"),
    ]:
        config = shutil.copytree(RELEASED / "finished", sweep / name) / "config.yaml"
        config.write_text(config.read_text().replace(old, new))
    marks = {row["folder"]: row["cloning"] for row in rows(kind="run")}
    assert marks == {"plain": "False", "term": "True", "bc": "True"}
    assert "Cloning was on." in page_of(sweep / "term").text
    assert "Cloning was off." in page_of(sweep / "plain").text
