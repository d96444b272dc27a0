import sys
from pathlib import Path

import gymnasium
import numpy as np
import pygame
import pytest

from runner.cli.main import main
from runner.envs.controls import KeyMap
from runner.envs.keyboard import Keyboard


@pytest.fixture(autouse=True)
def _dummy_display(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")


def play(script, *words, steps=3):
    typist = f"env.wrappers=[{{name:typist.Typist,kwargs:{{script:'{script}'}}}}]"
    words = (typist, f"env.kwargs.max_episode_steps={steps}", "fps=1000", *words)
    return main(["record", "policy=keyboard", "out=mine.npz", *words])


def actions():
    return np.load("mine.npz")["actions"].squeeze().tolist()


def test_kept_episodes_are_written_and_discarded_ones_are_played_again():
    episodes = [
        "space|+left||return",  # held
        "-left right|||backspace",  # discarded at its end
        "space|backspace",  # and in the middle
        "right|+left +right|-right|return",  # tapped; of two keys, the later one counts
    ]
    assert play("|".join(episodes), "env=pendulum", "episodes=2") == 0
    assert actions() == [0, 2, 2, -2, -2, 2]
    data = np.load("mine.npz")
    assert np.flatnonzero(data["timeouts"]).tolist() == [2, 5]
    assert (data["observations"][0] != data["observations"][3]).all()


@pytest.mark.parametrize(
    "script, kept",
    [("left|right|left|return|right|escape", [0, 1, 0]), ("left|left|right|escape", [0, 0, 1])],
    ids=["in the next episode", "before the answer"],
)
def test_stopping_keeps_the_finished_episode(script, kept):
    assert play(script, "env=cartpole") == 0
    assert actions() == kept


def test_stopping_at_once_writes_nothing(capsys):
    assert play("escape", "env=cartpole") == 0
    assert "nothing was written" in capsys.readouterr().out
    assert not Path("mine.npz").exists()


def test_keys_of_ones_own():
    keys = "keys={A:0.5,1:[-1],none:0.25}"
    assert play("a|1|left|return", "env=pendulum", "episodes=1", keys) == 0
    assert actions() == [0.5, -1, 0.25]


@pytest.mark.parametrize(
    "words, message",
    [
        ("env=pendulum keys={a:3}", "'a' stands for 3, which is no action"),
        ("env=pendulum keys={sideways:1}", "'sideways' is not the name of a key"),
        ("env=pendulum keys={escape:1}", "the recorder itself uses 'escape'"),
        ("env=pendulum keys=a", "gives no key an action"),
        ("env=custom env.id=FrozenLake-v1", "no keys for FrozenLake-v1"),
    ],
)
def test_bad_keys_are_explained(words, message, capsys):
    assert play("", *words.split()) == 2
    assert message in capsys.readouterr().err


def test_without_pygame_the_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pygame", None)
    assert main(["record", "policy=keyboard", "env=cartpole", "out=mine.npz"]) == 2
    assert "'.[keyboard]'" in capsys.readouterr().err


def test_the_window_shows_the_environment():
    with gymnasium.make("MountainCar-v0", render_mode="rgb_array") as env:
        env.reset(seed=0)
        keyboard = Keyboard(env, "car", KeyMap(env, "car", None), fps=1000)
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.K_RIGHT))
        assert keyboard.act(None).tolist() == [2]
        shown = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
        np.testing.assert_array_equal(shown[:400, 20:620], env.render())


@pytest.mark.parametrize(
    "env_id, sign",
    [
        ("CartPole-v1", lambda state: state[1]),
        ("MountainCar-v0", lambda state: state[1]),
        ("MountainCarContinuous-v0", lambda state: state[1]),
        ("Pendulum-v1", lambda state: -state[2]),  # clockwise
        ("Acrobot-v1", lambda state: state[5]),
        ("LunarLander-v3", lambda state: -state[5]),
        ("LunarLanderContinuous-v3", lambda state: -state[5]),
    ],
)
def test_the_arrows_of_known_tasks_point_the_right_way(env_id, sign):
    if "Lunar" in env_id:
        pytest.importorskip("Box2D")
    env, speeds = gymnasium.make(env_id), []
    for key in ("left", "right"):
        env.reset(seed=0)
        speeds.append(sign(env.step(KeyMap(env, env_id, None).action([key])[()])[0]))
    assert speeds[0] < speeds[1]


@pytest.mark.parametrize(
    "env_id, kwargs, held, action",
    [
        ("LunarLanderContinuous-v3", {}, "up left", [1, -1]),
        ("BipedalWalker-v3", {}, "q s l", [1, -1, 0, -1]),
        ("CarRacing-v3", {}, "up right", [1, 1, 0]),
        ("CarRacing-v3", {"continuous": False}, "right up", 3),
    ],
)
def test_keys_combine_in_the_box2d_tasks(env_id, kwargs, held, action):
    pytest.importorskip("Box2D")
    keys = KeyMap(gymnasium.make(env_id, **kwargs), env_id, None)
    assert keys.action(held.split()).tolist() == action
