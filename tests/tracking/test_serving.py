import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy, MultiInputActorCriticPolicy

from runner.tracking.serving import PolicyModel

IMAGE = spaces.Box(0, 255, (3, 36, 36), np.uint8)


def served(observation_space):
    torch.manual_seed(0)
    observation_space.seed(0)
    is_dict = isinstance(observation_space, spaces.Dict)
    kind = MultiInputActorCriticPolicy if is_dict else ActorCriticPolicy
    policy = kind(observation_space, spaces.Box(-5, 5, (2,)), lambda _: 0.0, ortho_init=False)
    rows = [observation_space.sample() for _ in range(3)]
    expected = np.stack([policy.predict(row, deterministic=True)[0] for row in rows])
    return PolicyModel(policy), rows, expected


def assert_same(actions, expected):
    np.testing.assert_allclose(actions, expected, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-1, 1, (3,)),
        spaces.Box(-1, 1, (1,)),
        spaces.Box(-1, 1, (2, 2)),
        spaces.Discrete(5),
        spaces.MultiDiscrete([3, 4]),
    ],
    ids=str,
)
def test_every_form_of_input_gives_the_policys_actions(space):
    model, rows, expected = served(space)
    batch = np.stack(rows)
    table = pd.DataFrame(batch.reshape(3, -1).astype(float)).add_prefix("x")
    columns = {name: table[name].to_numpy() for name in table}
    for form in (batch, batch.tolist(), table, columns, {"o": batch}, pd.DataFrame({"o": rows})):
        assert_same(model.predict(form), expected)
    assert_same(model.predict(rows[0]), expected[0])
    assert_same(model.predict(table[:1]), expected[:1])


def test_images_come_in_either_channel_order():
    model, rows, expected = served(IMAGE)
    last = np.stack(rows).transpose(0, 2, 3, 1)
    for form in (np.stack(rows), last, last.tolist(), pd.DataFrame({"pixels": list(last)})):
        assert_same(model.predict(form), expected)


def test_dict_observations_come_as_a_dict_a_table_or_records():
    space = spaces.Dict(position=spaces.Box(-1, 1, (2,)), mode=spaces.Discrete(4), view=IMAGE)
    model, rows, expected = served(space)
    batch = {key: np.stack([row[key] for row in rows]) for key in space}
    for form in (batch, pd.DataFrame(rows), rows):
        assert_same(model.predict(form), expected)
    assert_same(model.predict(rows[0]), expected[0])
    with pytest.raises(ValueError, match="with the keys"):
        model.predict({"position": batch["position"]})


def test_observations_that_do_not_fit_are_refused():
    model, _, _ = served(spaces.Box(-1, 1, (3,)))
    with pytest.raises(ValueError, match=r"shape \(6, 4\).*shape \(3,\)"):
        model.predict(np.zeros((6, 4)))
    with pytest.raises(ValueError, match="NaN"):
        model.predict([[0, np.nan, 0]])
