"""From the command line to the jobs, and the mistakes that are refused before any of them runs."""

import json
from importlib.resources import files
from pathlib import Path

import pytest
import torch

from runner.cli.main import HELP, main
from runner.cli.sweep import plan_sweep
from runner.config.compose import compose
from runner.config.registry import parse
from runner.errors import InputError
from runner.sweeps import launchers
from runner.sweeps.checks import changed_plan, check_plan
from runner.sweeps.plan import Launcher

PRESETS = sorted(
    file.name.removesuffix(".yaml") for file in (files("runner.multirun") / "sweep").iterdir()
)


def plan_of(*words):
    return plan_sweep(words)[1]


def names(plan):
    return [job.name for job in plan.jobs]


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.slow
def test_a_preset_gives_sound_jobs_with_names_of_their_own(preset):
    needs = ["sweep.demos=my demos"] * (preset in ("mujoco", "methods"))
    plan = plan_of(f"sweep={preset}", "seed=3", *needs)
    assert {parse(job.settings).seed for job in plan.jobs} == {3}
    assert len(set(names(plan))) == len(plan.jobs)
    assert plan.name == f"sweep: {preset}"
    assert preset in HELP
    assert "seed: 0,1,2,3,4\n" in (files("runner.multirun") / f"sweep/{preset}.yaml").read_text()


def test_the_mujoco_preset_takes_scarce_demonstrations_from_a_folder():
    plan = plan_of("sweep=mujoco", "sweep.demos=my demos", "seed=0", "algo=gail")
    assert [[*job.settings["demos"].values()][:3] for job in plan.jobs] == [
        [f"{Path.cwd()}/my demos/{task}-v5.npz", 4, 20]
        for task in ("Hopper", "HalfCheetah", "Walker2d")
    ]


def test_the_command_line_wins_over_a_preset_and_jobs_are_named_by_what_differs():
    plan = plan_of("sweep=learners", "seed=0,1", "total_steps=600", "tracking.enabled=false")
    assert names(plan) == [f"learner={name} seed={n}" for name in ("sac", "ppo") for n in (0, 1)]
    alone = compose(["learner=ppo", "seed=1", "total_steps=600", "tracking.enabled=false"])
    assert parse(plan.jobs[3].settings) == alone


def test_a_users_own_preset_chooses_its_launcher():
    Path("mine/sweep").mkdir(parents=True)
    Path("mine/sweep/rates.yaml").write_text(
        "# @package _global_\n"
        "defaults: [{override /hydra/launcher: joblib}]\n"
        "hydra: {launcher: {n_jobs: 3}, sweeper: {params: {learner.learning_rate: '0.1,0.2'}}}\n"
    )
    plan = plan_of("--config-dir", "mine", "sweep=rates")
    assert names(plan) == ["learner.learning_rate=0.1", "learner.learning_rate=0.2"]
    assert (plan.launcher.name, plan.launcher.options["n_jobs"]) == ("joblib", 3)


def test_drawn_seeds_are_in_the_plan():
    first, second = (job.settings["seed"] for job in plan_of("-m", "seed=null,null").jobs)
    assert first != second


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sweep=lerners", "sweep=lerners is not an option. Choose from algorithms, demos"),
        ("-m seed=0,1 totl_steps=5", "Did you mean total_steps?"),
        ("-m sed=0,1", "Did you mean seed?"),
        ("-m learner=sac,pop", "learner=pop is not an option"),
        ("-m seed=0,1 total_steps=-5", "total_steps=-5 is not allowed"),
        ("-m seed=0,1 demos.path=nowhere.npz", "nowhere.npz does not exist"),
        ("-m seed=0,1 env=hopper", "needs demonstrations of Hopper-v5"),
        ("-m seed=0,1 env=custom", "Add env.id="),
        ("-m seed=range(0)", "no job"),
        ("sweep=mujoco", "Add sweep.demos=FOLDER"),
        ("-m seed=0,1 hydra.sweep.subdir=same", "a folder of its own"),
        ("-m hydra.sweep.subdir=../out", "a folder of its own"),
        ("-m hydra/launcher=joblib hydra.launcher.n_jobs=0", "would run no job"),
        ("-m hydra/launcher=submitit_slurm hydra.launcher.nodes=2", "several times"),
        ("-m +hydra.job.env_set.A=1", "Export the variables"),
        (f"-m seed=0,1 device=cuda:{torch.cuda.device_count()}", "cannot be used"),
    ],
)
def test_a_mistake_of_the_whole_sweep_is_one_message_and_leaves_nothing(words, message, capsys):
    assert main(words.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(Path.cwd().iterdir())


@pytest.mark.parametrize("file", ["sweep.json", "config.yaml", "1/config.yaml", "report.html"])
def test_a_new_sweep_never_overwrites(file, capsys):
    old = Path("old", file)
    old.parent.mkdir(parents=True)
    old.write_text("kept")
    assert main(["-m", "seed=0,1", "hydra.sweep.dir=old"]) == 2
    assert "another hydra.sweep.dir" in capsys.readouterr().err
    assert old.read_text() == "kept"
    assert not Path("old/0").exists()


def test_showing_a_presets_settings_runs_nothing(capsys):
    assert main(["sweep=learners", "--cfg", "hydra"]) == 0
    assert "learner: sac,ppo" in capsys.readouterr().out
    assert main(["-m", "seed=7,8", "--cfg", "job"]) == 0
    assert "seed: 7\n" in capsys.readouterr().out
    assert not list(Path.cwd().iterdir())


def test_the_plan_holds_no_secret_before_or_after_a_resume():
    uri = "http://ann:hunter2@127.0.0.1:9"
    sweep, plan, full = plan_sweep(["-m", "seed=0,1", f"tracking.uri={uri}"])
    assert full == uri
    resumed, full = changed_plan(sweep, plan, {"tracking.uri": uri + "9"})
    assert full == uri + "9"
    assert "hunter2" not in plan.model_dump_json() + resumed.model_dump_json()


def test_a_resume_refuses_by_name_what_would_corrupt_a_job():
    sweep, plan, _ = plan_sweep(["-m", "seed=0,1"])
    with pytest.raises(InputError, match=r"learner\.batch_size=7 cannot be set on resume"):
        changed_plan(sweep, plan, {"learner.batch_size": 7})


def test_a_resume_keeps_the_launchers_options_unless_it_is_given_others():
    saved = plan_of("-m", "hydra/launcher=submitit_slurm", "hydra.launcher.partition=a").launcher
    assert saved.options["max_num_timeout"] > 0
    longer = launchers.changed(saved, ["hydra.launcher.timeout_min=99"])
    assert longer.options == saved.options | {"timeout_min": 99}
    assert launchers.changed(saved, ["hydra/launcher=basic"]) == Launcher(name="basic", options={})


@pytest.mark.parametrize("damage", [{"folder": "../elsewhere"}, {"settings": None}])
def test_a_damaged_plan_is_refused(damage, capsys):
    values = plan_of("-m").model_dump()
    values["jobs"][0] |= damage
    Path("sweep.json").write_text(json.dumps(values))
    assert main(["resume=."]) == 2
    assert "sweep.json cannot be read" in capsys.readouterr().err


def test_slurm_is_asked_for_where_there_is_none(monkeypatch):
    sweep, plan, _ = plan_sweep(["-m", "hydra/launcher=submitit_slurm"])
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="sbatch is not on PATH"):
        check_plan(sweep, plan)


def test_a_job_gets_the_values_that_a_single_run_would():
    words = [r"env.kwargs.a=\${x}", r"env.kwargs.b='\${y} z'", "env.kwargs.c=-inf"]
    words += ["env.kwargs.d=${seed}"]
    folder, plan, _ = plan_sweep([*words, r"env.kwargs.e=\${u},\${v}", "seed=1,2"])
    folder.write_plan(plan)
    assert [folder.config_of(job).env.kwargs for job in folder.read_plan().jobs] == [
        {"a": "${x}", "b": "${y} z", "c": float("-inf"), "d": seed, "e": text}
        for text in ("${u}", "${v}")
        for seed in (1, 2)
    ]
