"""The units that a policy's error gives to the training that starts from it.

The error is the mean squared difference from the expert's actions, where those span −1 to 1.
"""

import numpy as np

from runner.learners.setup import Setup

# Of a squared difference between actions, for an error of 1, beside rewards of 1 to 10 a step.
_CLONING_WEIGHT, _ANCHOR_WEIGHT = 0.3, 0.03
_LEAST_CLONING_WEIGHT = 10.0
LEAST_ERROR, _MOST_ERROR = 1e-5, 0.1  # the range that is believed
_UNKNOWN_ERROR = 0.03  # that of a policy in init_from is taken to be this


def starting_error(setup: Setup) -> float | None:
    """None unless the actor is one from init_from, or a measured clone of Box actions."""
    if setup.pretrained:
        return _UNKNOWN_ERROR
    if setup.clone.error is None or not setup.policy.encoder.actions.continuous:
        return None
    return float(np.clip(setup.clone.error, LEAST_ERROR, _MOST_ERROR))


def cloning_weight(setup: Setup) -> float:
    """An error on stretches can flatter a clone, and only SAC's warm-up would find that out."""
    if setup.on_policy and not setup.clone.whole_episodes:
        return _LEAST_CLONING_WEIGHT
    return max(_LEAST_CLONING_WEIGHT, _CLONING_WEIGHT / (starting_error(setup) or np.inf))


def without_error(setup: Setup, weight: float) -> float:
    """What a cloning weight becomes once the error is not believed. Only an automatic one moves."""
    return _LEAST_CLONING_WEIGHT if weight == cloning_weight(setup) else weight


def anchor_weight(error: float, action_size: int) -> float:
    """The loss is a mean over the actions, and the critics pull on each of them."""
    return _ANCHOR_WEIGHT * max(action_size, 2) / error
