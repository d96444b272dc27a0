"""A search's space, choices, pruning, verdict and config, on trials that are written by hand."""

import json
import math
import shlex
import sys
from pathlib import Path

import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from runner.cli.main import main
from runner.cli.sweep import plan_sweep
from runner.config.compose import compose
from runner.runs.record import Result
from runner.sweeps.search import files, study
from runner.sweeps.search.folder import Search, SearchFolder, trial_job
from runner.sweeps.search.space import check_space, default_space, distributions, with_integers
from runner.sweeps.search.verdict import verdict
from runner.system.files import Output
from running import PAIRS

pytestmark = pytest.mark.slow

RATE = "learner.learning_rate"


class Trials:
    def __init__(self, *words, objective="expert_distance"):
        self.folder, self.plan = SearchFolder("search"), plan_sweep(["total_steps=100", *words])[1]
        space = {RATE: "tag(log,interval(1e-6,1))", "learner.net_arch": "[8],[8,8]"}
        rest = {"seed": 0, "check_seeds": [1, 2], "parallel": None, "prune": True, "out": "a.yaml"}
        self.search = Search(trials=9, objective=objective, space=space, **rest)
        self.folder.write_search(self.search)

    def add(self, curve, values=None, status="finished"):
        """`curve` has the objective at each tenth of the steps."""
        values = values or {RATE: 0.1, "learner.net_arch": [8]}
        job = trial_job(self.plan.jobs[0], len(self.plan.jobs) - 1, values, 0)
        self.plan.jobs.append(job)
        run = self.folder.of(job)
        run.path.mkdir()
        run.metrics_file.write_text("".join(json.dumps(row) + "\n" for row in self.rows(curve)))
        if status:
            run.write_result(Result(status, 100, 0, "cpu", 1.0, **{self.search.figure: curve[-1]}))
        return job

    def rows(self, curve):
        return [{"step": 10 * n, f"eval/{self.search.figure}": x} for n, x in enumerate(curve)]

    def read(self):
        return study.read_trials(self.folder, self.search, self.plan)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("tag(log,interval(1e-4,1e-2))", FloatDistribution(1e-4, 1e-2, log=True)),
        ("interval(0,1)", FloatDistribution(0, 1)),
        ("int(interval(1,5))", IntDistribution(1, 5)),
        ("range(2,9,3)", IntDistribution(2, 8, step=3)),
        ("range(0,1,0.5)", CategoricalDistribution(["0.0", "0.5"])),
        ("[8],[8,8]", CategoricalDistribution(["[8]", "[8, 8]"])),
        (
            "auto,'0.1',null,true",
            CategoricalDistribution(['"auto"', '"0.1"', "null", "true"]),
        ),
    ],
)
def test_hydras_sweeps_become_distributions(values, expected):
    assert distributions({"key": values}) == {"key": expected}


def test_an_interval_for_an_integer_setting_gives_integers():
    space = {"learner.batch_size": "interval(32,512)", "learner.tau": "interval(0.5,1)"}
    space |= {"total_steps": "tag(log,interval(1e3,1e5))", "algo.bc_weight": "interval(1,3)"}
    assert list(distributions(with_integers(space, compose([]))).values()) == [
        IntDistribution(32, 512),
        FloatDistribution(0.5, 1),
        IntDistribution(1000, 100_000, log=True),
        FloatDistribution(1, 3),
    ]


@pytest.mark.parametrize("algo, learner", PAIRS)
def test_each_algorithm_and_learner_has_a_sound_default_space(algo, learner):
    config = compose([f"algo={algo}", f"learner={learner}"])
    space = default_space(config, keep=[])
    check_space(space, config)
    assert ("learner.gamma" in space) == (algo not in ("bc", "dagger"))
    assert ("algo.discriminator.learning_rate" in space) == (algo in ("gail", "airl"))
    assert space.keys() - default_space(config, keep=[RATE]).keys() == {RATE}


def test_a_search_never_turns_cloning_on():
    assert "algo.bc_weight" in default_space(compose([]), [])
    assert "algo.bc_weight" not in default_space(compose(["algo.bc_weight=0"]), [])


@pytest.mark.parametrize(("objective", "sign"), [("expert_distance", 1), ("success_rate", -1)])
def test_suggestions_repeat_and_close_in_on_the_best(objective, sign):
    trials, errors = Trials(objective=objective), []
    for _ in range(24):
        (values,) = study.suggest(trials.search, trials.read(), 1)
        errors.append(abs(math.log10(values[RATE]) + 5))
        trials.add([sign * errors[-1]], values)
    # Uniform draws would be 2.2 decades from 1e-5 on average.
    assert sum(errors[-10:]) / 10 < 1.1
    assert study.best_trial(trials.search, trials.read()).objective == sign * min(errors)
    first, again = (study.suggest(trials.search, trials.read(), 2) for _ in range(2))
    assert first == again and first[0] != first[1]


@pytest.mark.parametrize(
    ("rivals", "curve", "goes_on"),
    [
        (4, [9, 9, 9, 9, 9], False),
        (4, [9, 9, 9, 9], True),  # too early
        (3, [9, 9, 9, 9, 9], True),  # too few to compare with
        (4, [9, 9, 9, 9, 3], True),  # the rivals' upper quartile is 3.25
        (4, [9, 2, 9, 9, 9], True),  # the policy that it would save is good
        (4, [9] * 11, True),  # it has ended
    ],
)
def test_only_hopeless_trials_are_pruned_and_they_never_win(rivals, curve, goes_on):
    trials = Trials()
    for level in range(1, rivals + 1):
        trials.add([level] * 11)
    job = trials.add(curve[:-1], status=None)
    (callback,) = study.pruning_callbacks(trials.folder, trials.plan, job)
    assert callback(trials.rows(curve)[-1]) is goes_on
    trials.folder.of(job).write_result(Result("finished", 40, 0, "cpu", 1.0, expert_distance=0.0))
    assert (study.best_trial(trials.search, trials.read()).job == job) == goes_on
    assert study.pruning_callbacks(trials.folder, trials.plan, trials.plan.jobs[0]) == []


@pytest.mark.parametrize(
    ("figure", "winner", "start", "text"),
    [
        # The gains 1, 2 and 3 have a standard error of 0.577, and Student's t is 4.303.
        ("score", [1, 2, 3], [0, 0, 0], "no better than the starting settings"),
        ("score", [1, 2, 3], [0, 0, 0], "The gain is 2 ± 2.5"),
        ("score", [1, 5, 9], [0, 4, 8], "is better"),
        ("expert_distance", [1, 5, 9], [0, 4, 8], "no better"),
        ("expert_distance", [1, 1, 1], [2, 2.1, 2.2], "is better"),
        ("success_rate", [1, 1], [1, 1], "no better"),
        ("score", [9, None], [0, 0], "no better: it failed on 1 of 2"),
        ("score", [0, 0], [9, None], "the starting settings failed on 1"),
    ],
)
def test_the_verdict_asks_for_more_than_luck(figure, winner, start, text):
    assert text in verdict(figure, winner, start)


def test_the_written_config_composes_to_the_winners_settings_and_takes_overrides():
    words = ["algo=airl", "learner=ppo", "env=cartpole", r"env.kwargs.text='\${kept}'", "name=mine"]
    trials, path = Trials(*words), Path("my files/best.yaml").absolute()
    job = trials.add([0.5], {RATE: 1e-5, "learner.net_arch": [8, 8]})
    Output(path).write(files.config_text(trials.read()[0], "A verdict."))
    flags = shlex.split(files.train_command(path))[3:]
    expected = trials.folder.config_of(job).changed({"name": None, "tracking.uri": None})
    assert compose(flags) == expected and expected.learner.learning_rate == 1e-5
    assert compose([*flags, "device=cpu"]) == expected.changed({"device": "cpu"})
    assert len(plan_sweep([*flags, "sweep=seeds"])[1].jobs) == 5


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trials=0", "trials='0' is not allowed"),
        ("objective=reward", "objective='reward' is not allowed"),
        ("out=best.json", "ends in .yaml"),
        ("out=taken.yaml", "overwrite=true"),
        ("out=taken.yaml/best.yaml", "Cannot write"),
        ("learner.batch_size=interval(1.5,9)", "learner.batch_size=1.5 is not allowed"),
        ("seed=0,1", "cannot vary seed"),
        ("learner=sac,ppo", "cannot vary learner"),
        ("env.kwargs.g=1,2", "cannot vary env.kwargs.g"),
        ("learner.gama=0.9,0.99", "Did you mean learner.gamma?"),
        ("learner.gamma=interval(0.9,1.5)", "learner.gamma=1.5 is not allowed"),
        ("learner.tau=tag(log,interval(0,1))", "is no range of values"),
        ("learner.n_steps=range(3,1)", "is no range of values"),
        ("keep=learner.gama", "Did you mean learner.gamma?"),
        ("keep=learner.tau learner.gamma=0.9,0.99", "you gave your own"),
        ("space=absent.yaml", "cannot be read"),
        ("space=taken.yaml", "is no space"),
        ("sweep=seeds", "one set of settings"),
        ("algo=rl demos.path=null", "needs demonstrations"),
    ],
)
def test_bad_input_is_refused_before_any_trial(words, message, capsys):
    Path("taken.yaml").write_text("- mine")
    assert main(["search", "trials=2", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert list(Path().iterdir()) == [Path("taken.yaml")]


def test_without_optuna_the_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert main(["search", "trials=2"]) == 2
    assert "pip install '.[search]'" in capsys.readouterr().err
