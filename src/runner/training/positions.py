"""Finding the observed positions that the demonstrations' actions follow, if there are any."""

import numpy as np

from runner.data.encoder import Encoder
from runner.demos import Demonstrations
from runner.devices.transfer import to_device
from runner.envs.task import Task
from runner.nn.residual import KNOTS, LEVELS, Residual

_LEAST_ROWS, _MOST_ROWS = 2000, 50_000
_FOLLOWS = 0.9  # of an action's variance, that one observed number must explain
# If its next value explains this much, that is only the last action again. Starting from that
# would make a clone repeat itself.
_ECHOES = 0.9999
_DEVIATIONS, _LEAST_SCALE = 3.0, 0.01  # the first is of the expert's residuals, in one unit
_INSIDE = 0.99  # so that a few actions on a bound do not set the scale


def fitted_residual(task: Task, demos: Demonstrations, encoder: Encoder) -> Residual | None:
    """None unless most of the numbers in an action follow a position. Others stay as they are."""
    assert demos.actions is not None
    rows = np.flatnonzero(demos.has_next)
    if len(rows) < _LEAST_ROWS or not (newest := _measured(task)):
        return None
    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    now, then = (_vectors(encoder, demos, f, rows) for f in ("observations", "next_observations"))
    chunks = encoder.actions.vector(demos.actions[rows]).reshape(len(rows), task.chunk, -1)
    explained = _explained(now[:, newest], chunks[:, 0])
    explained[_explained(then[:, newest], chunks[:, -1]) >= _ECHOES] = 0
    following = np.flatnonzero(explained.max(0) >= _FOLLOWS)
    if 2 * len(following) <= chunks.shape[2]:
        return None

    size, inputs = now.shape[1], np.column_stack([now, np.ones(len(now))])
    position, scale = np.zeros((chunks.shape[2], size + 1)), np.ones(chunks.shape[1:])
    drift = np.zeros((*scale.shape, size + 1))
    for i in following:
        read = [newest[explained[:, i].argmax()], size]
        position[i, read] = _least_squares(inputs[:, read], chunks[:, 0, i])
        level = np.interp(inputs @ position[i], KNOTS, LEVELS)
        left = np.arctanh(chunks[:, :, i].clip(-_INSIDE, _INSIDE)) - level[:, None]
        drift[:, i] = _least_squares(inputs, left).T
        deviation = (left - inputs @ drift[:, i].T).std(0)
        scale[:, i] = np.maximum(_DEVIATIONS * deviation, _LEAST_SCALE)
    state = {"scale": scale.ravel()}
    for name, fit in (("position", position), ("drift", drift.reshape(-1, size + 1))):
        state |= {f"{name}_weight": fit[:, :-1], f"{name}_bias": fit[:, -1]}
    device = encoder.device
    return Residual({k: to_device(v.astype(np.float32), device) for k, v in state.items()}, device)


def _measured(task: Task) -> list[int]:
    """The columns of the newest observation's measured numbers."""
    encoded = task.unencoded[1] if task.unencoded else ()
    return [
        column
        for key, part in task.codec.vectors.items()
        if np.dtype(part.space.dtype).kind == "f" and key not in encoded
        for column in range(part.columns.stop - part.size // task.history, part.columns.stop)
    ]


def _vectors(encoder: Encoder, demos: Demonstrations, field: str, rows: np.ndarray) -> np.ndarray:
    return encoder.normalised(demos.take(field, rows)).astype(float)


def _explained(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(inputs, targets) squared correlations, which are 0 for a constant."""
    x, y = ((v - v.mean(0)) / (v.std(0) + 1e-9) for v in (inputs, targets.astype(float)))
    return np.square(x.T @ y / len(x))


def _least_squares(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Inputs that nearly repeat each other get no huge weights."""
    return np.linalg.lstsq(inputs, targets, rcond=1e-4)[0]
