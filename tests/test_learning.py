"""With default settings and no cloning term, the final policy is an expert."""

import pytest

from running import QUIET, custom, finish

pytestmark = pytest.mark.slow

BRIEF = [*QUIET, "eval.every=0", "checkpoint.every=0"]
IMAGE_SETTINGS = (
    "learner=ppo total_steps=12288 env.n_envs=8 learner.n_steps=64 learner.n_epochs=4 "
    "learner.batch_size=64 algo.discriminator.batch_size=64 algo.discriminator.updates=5"
)


def score(*words):
    result = finish("run", *words)
    print(f"score {result.score:.3f} after {result.train_seconds:.0f} s")  # shown by pytest -rP
    return result.score


@pytest.mark.parametrize(
    "words",
    [
        "learner=sac",
        "learner=ppo",
        "learner=ppo env=cartpole",
        "algo=airl learner=sac total_steps=5000",
        "algo=airl learner=ppo",
        "algo.state_only=true",
    ],
)
def test_bundled_tasks(words):
    assert score(*BRIEF, *words.split()) >= 0.9


@pytest.mark.parametrize(
    "task, words, least",
    [
        ("Reach", "learner=sac total_steps=8000", 0.9),  # the expert ends the episode early
        ("Reach", "learner=ppo total_steps=60000", 0.9),
        ("Offset", "learner=sac total_steps=8000", 0.85),  # bounds not centred on zero
        ("Offset", "learner=ppo total_steps=80000", 0.9),
        ("Offset", "algo=bc learner=sac total_steps=1500", 0.9),
        ("Joystick", "algo=bc learner=ppo total_steps=1500", 0.9),
        ("Keyed", "learner=sac total_steps=8000", 0.8),
        ("Joystick", "learner=ppo total_steps=120000", 0.8),
        (
            "Pixels",
            IMAGE_SETTINGS,
            0.8,
        ),
    ],
)
def test_custom_tasks(task, words, least):
    # Returns depend much on where an episode starts, so both means need many episodes.
    settings = [*BRIEF, *custom(task, 200), "eval.episodes=200", *words.split()]
    assert score(*settings) >= least
