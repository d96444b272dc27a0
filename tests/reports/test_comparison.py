"""From folders to the numbers, read back from the CSV table."""

import json

import pytest

from runner.reports.cautions import cautions
from runner.reports.comparison import compare
from runner.reports.records import read_records


def values(found, column="value"):
    return [float(row[column]) for row in found]


def warned(sweep):
    return " ".join(cautions(compare(read_records([sweep]))))


def test_two_learners_in_two_environments_give_the_worked_figures(add_run, rows):
    returns = {
        ("sac", "A"): [90, 100, 80, 10],
        ("ppo", "A"): [80, 20, 40, 60],
        ("sac", "Bb"): [50, 60, 70, 200],
        ("ppo", "Bb"): [0, 10, 20, 30],
    }
    for (learner, env), finals in returns.items():
        for seed, final in enumerate(finals):
            add_run(final, seed, learner=learner, env=env)

    assert values(rows(kind="iqm", env="A", metric="return")) == [85, 50]
    # The middle four of eight: sac 60, 70, 80, 90 and ppo 20, 20, 30, 40.
    overall = rows(kind="iqm", env="")
    assert [row["setting"] for row in overall] == ["learner=sac", "learner=ppo"]
    assert values(overall) == pytest.approx([0.75, 0.275])
    # In A, sac wins 4 + 4 + 3.5 + 0 of the 16 pairs; in Bb, all.
    assert values(rows(kind="improvement", env="A", setting="learner=sac")) == [11.5 / 16]
    ahead, behind = rows(kind="improvement", env="")
    assert values([ahead, behind]) == [27.5 / 32, 4.5 / 32]
    assert float(behind["low"]) == pytest.approx(1 - float(ahead["high"]))


def test_curves_are_interpolated_over_the_steps_that_all_seeds_cover(add_run, rows):
    add_run(40, 0, curve=[(0, 0, 0), (100, 2, 99), (100, 2, 20), (200, 4, 40)])
    add_run(90, 1, curve=[(0, 0, 0), (300, 12, 90)])
    curve = rows(kind="curve")
    assert values(curve, "step") == [0, 100, 200]
    assert values(curve) == [0, 25, 50]
    assert values(curve, "low") == [0, 20, 40]
    assert values(curve, "train_seconds") == [0, 3, 6]


def test_a_long_curve_is_thinned_and_keeps_its_ends(add_run, rows):
    add_run(500, curve=[(step, step, step) for step in range(501)])
    curve = values(rows(kind="curve"))
    assert (len(curve), curve[0], curve[-1]) == (100, 0, 500)


def test_bookkeeping_and_the_gpu_number_do_not_split_a_group(add_run, rows):
    for seed in range(2):
        typed = {"log.every": seed + 1, "device": f"cuda:{seed}", "learner.cuda_graph": seed > 0}
        add_run(10 * seed, seed, typed=typed)
    (row,) = rows(kind="iqm", metric="return")
    assert (row["setting"], row["runs"], row["value"]) == ("algo=gail learner=sac", "2", "5.0")


def test_a_repeated_seed_counts_once_and_the_last_folder_wins(add_run, rows):
    for final in range(11):
        add_run(final)
    assert values(rows(kind="iqm", metric="return")) == [10]
    assert len(rows(status="repeat", metric="return")) == 10


def test_runs_that_did_not_finish_are_listed_and_not_counted(add_run, rows, sweep):
    add_run(10, 0)
    add_run(99, 1, status="failed", error="The loss is NaN.")
    add_run(99, 2, status="interrupted")
    add_run(99, 3, status=None)
    (sweep / "4").mkdir()
    (sweep / "4" / "result.json").write_text('{"status": "failed", "error": "No such file."}')
    listed = rows(kind="run", metric="return")
    statuses = [row["status"] for row in listed]
    assert statuses == ["finished", "failed", "interrupted", "unfinished", "failed"]
    assert (listed[1]["note"], listed[4]["note"]) == ("The loss is NaN.", "No such file.")
    assert values(rows(kind="iqm", metric="return")) == [10]
    assert "leave out 4 of 5 runs: 2 failed, 1 interrupted, 1 unfinished" in warned(sweep)


@pytest.mark.parametrize(
    ("file", "contents"),
    [
        ("config.yaml", b"{unclosed"),
        ("config.yaml", b"name: another program's"),
        ("config.yaml", None),
        ("run.json", b'{"overrides": 3}'),
        ("run.json", b"\xff\xfe"),
        ("result.json", b""),
        ("result.json", b"[]"),
        ("result.json", b'{"status": "finished"}'),
        ("result.json", b'{"status": "finished", "return_mean": NaN}'),
        ("result.json", b'{"status": "finished", "return_mean": 1, "format_version": 99}'),
    ],
)
def test_a_damaged_folder_is_listed_and_the_rest_counts(add_run, rows, file, contents):
    add_run(10, 0)
    path = add_run(99, 1).path / file
    path.unlink()
    if contents is not None:
        path.write_bytes(contents)
    (damaged,) = rows(status="damaged")
    assert file in damaged["note"]
    assert values(rows(kind="iqm", metric="return")) == [10]


@pytest.mark.parametrize("line", ["{torn", "3", json.dumps({"eval/return_mean": "high"}), "{}"])
def test_damaged_metrics_cost_a_run_only_its_curve(add_run, rows, sweep, line):
    add_run(10, 0)
    add_run(30, 1).metrics_file.write_text(line + "\n")
    assert values(rows(kind="iqm", metric="return")) == [20]
    assert values(rows(kind="curve")) == [0, 10]
    assert "metrics.jsonl" in warned(sweep)


def test_a_run_is_read_once_through_links_and_overlapping_roots(add_run, sweep):
    first = add_run(1)
    (sweep / "latest").symlink_to(first.path)
    (sweep / "loop").symlink_to(sweep)
    assert [record.name for record in read_records([sweep.parent, first.path])] == ["sweep/0"]


def test_the_warning_about_seeds_ends_at_five(add_run, sweep):
    for seed in range(4):
        add_run(seed, seed)
    assert "Too few seeds: algo=gail learner=sac on Pendulum-v1 has 4." in warned(sweep)
    add_run(4, 4)
    assert warned(sweep) == ""


def test_only_settings_scored_everywhere_are_ranked_across_environments(add_run, rows, sweep):
    add_run(20, env="A")
    add_run(30, 1, env="A")
    add_run(70, env="B")
    add_run(99, env="A", learner="ppo")
    add_run(99, env="C", expert=None)
    (row,) = rows(kind="iqm", env="")
    assert (row["setting"], float(row["value"])) == ("learner=sac", pytest.approx(0.4))
    assert [row["metric"] for row in rows(kind="iqm", env="C")] == ["return"]
    text = warned(sweep)
    assert "comparison across environments: C." in text
    assert "a score in each: learner=ppo." in text
    assert "seeds differs between environments for learner=sac" in text


def test_every_setting_is_ranked_and_the_best_ten_are_paired(add_run, rows):
    for size in range(12):
        add_run(size, typed={"learner.batch_size": size})
    assert values(rows(kind="iqm", metric="return")) == list(range(11, -1, -1))
    paired = {row["setting"] for row in rows(kind="improvement")}
    assert paired == {f"learner.batch_size={size}" for size in range(2, 12)}


def test_text_never_becomes_a_spreadsheet_formula(add_run, rows, sweep):
    add_run(-5, env="=1+1", status="failed", error="\t@SUM(A1)").path.rename(sweep / "-2+3")
    (row,) = rows(metric="return")
    assert (row["env"], row["folder"], row["note"]) == ("'=1+1", "'-2+3", "'\t@SUM(A1)")
    assert row["value"] == "-5.0"
