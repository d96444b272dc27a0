import pytest

from runner.reports import differences
from runner.reports.labels import show

POOLED = ("seed", "env.id")


def run(learner="sac", env="A", seed=0, **changes):
    tuned = {"total_steps": hash((learner, env)), "learner.batch_size": {"A": 64, "B": 128}[env]}
    own = {"learner.tau": 0.005} if learner == "sac" else {"learner.n_steps": 2048}
    choices = {"algo.name": "gail", "learner.name": learner, "env.id": env, "seed": seed}
    return choices | tuned | own | {key.replace("__", "."): v for key, v in changes.items()}


def test_values_that_follow_from_the_learner_are_not_named():
    found = differences([run(learner, seed=seed) for learner in ("sac", "ppo") for seed in (0, 1)])
    assert found.keys == ["learner", "seed"]
    assert found.labels == [
        "learner=sac seed=0",
        "learner=sac seed=1",
        "learner=ppo seed=0",
        "learner=ppo seed=1",
    ]


def test_a_setting_has_one_label_in_every_environment():
    runs = [run(learner, env) for env in "AB" for learner in ("sac", "ppo")]
    assert differences(runs, omit=POOLED).labels == ["learner=sac", "learner=ppo"] * 2
    assert differences(runs).labels[-1] == "learner=ppo env.id=B"


def test_a_key_is_named_only_for_the_learner_that_varies_it():
    labels = differences([run(), run(learner__tau=0.1), run("ppo")]).labels
    assert labels == ["learner=sac learner.tau=0.005", "learner=sac learner.tau=0.1", "learner=ppo"]


def test_the_typed_key_is_named_and_not_what_follows_from_it():
    runs = [run(total_steps=100 * n, env__n_envs=n) for n in (1, 4)]
    found = differences(runs, [["env=pendulum", "env.n_envs=1"], ["env=pendulum", "env.n_envs=4"]])
    assert found.labels == ["env.n_envs=1", "env.n_envs=4"]


def test_an_override_given_to_one_learner_only_is_named():
    runs = [run(algo__bc_weight=1.0), run("ppo", algo__bc_weight=0.0)]
    labels = differences(runs, [["algo.bc_weight=1"], ["learner=ppo"]]).labels
    assert labels == ["learner=sac algo.bc_weight=1.0", "learner=ppo"]


def test_tuned_baselines_of_an_ablation_share_a_label():
    runs = [run(env=env) for env in "AB"] + [run(env=env, learner__batch_size=8) for env in "AB"]
    typed = [[], [], ["learner.batch_size=8"], ["learner.batch_size=8"]]
    labels = differences(runs, typed, omit=POOLED).labels
    assert labels == ["learner.batch_size=default"] * 2 + ["learner.batch_size=8"] * 2


def test_demonstrations_typed_for_each_environment_do_not_split_a_setting():
    runs = [run(env=env, demos__path=f"{env}.npz") for env in "AB"]
    typed = [["demos.path=A.npz"], ["demos.path=B.npz"]]
    assert differences(runs, typed, omit=POOLED).labels == ["algo=gail learner=sac"] * 2


def test_a_difference_that_nobody_typed_still_splits():
    runs = [run(seed=0), run(seed=1, learner__tau=0.1)]
    labels = differences(runs, [["seed=0"], ["seed=1"]], omit=POOLED).labels
    assert labels == ["learner.tau=0.005", "learner.tau=0.1"]


def test_an_added_key_is_default_where_it_is_absent():
    labels = differences([run(env__kwargs={}), run(env__kwargs__g=3)]).labels
    assert labels == ["env.kwargs.g=default", "env.kwargs.g=3"]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ([64, 64], "[64,64]"),
        (None, "null"),
        ("relu", "relu"),
        ("1", '"1"'),
        ("default", '"default"'),
        ("a b", '"a b"'),
        ("é\x00\u202e", '"é\\u0000\\u202e"'),
    ],
)
def test_values_are_shown_without_ambiguity(value, text):
    assert show(value) == text
