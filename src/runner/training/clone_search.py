"""Choosing how to clone, by the error on held-out demonstrations. It takes no step anywhere."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from operator import attrgetter

import numpy as np
import torch
from gymnasium.spaces import Box

from runner.config.registry import plugin_classes
from runner.data.expert import Expert
from runner.data.transitions import Transitions
from runner.demos import Demonstrations
from runner.devices.generators import own_generators
from runner.devices.transfer import to_device, to_numpy
from runner.envs.episodic import Stream, derive_seed
from runner.learners.cloning import make_cloner
from runner.learners.objective import Cloning
from runner.learners.precision import LEAST_ERROR
from runner.learners.setup import Setup
from runner.learners.update import is_plain_mlp
from runner.runs.record import Clone, CloneSearch
from runner.system.progress import Bar, Progress
from runner.training.build import build_setup, encoded, usual_clone
from runner.training.checks import room_for_networks
from runner.training.prepare import Inputs

log = logging.getLogger(__name__)

# A group lasso's weight, for each unit of the variance of the expert's actions, and the scaling.
_REGULARISED = (
    *((sparsity, "standardised") for sparsity in (1e-3, 1e-2)),
    *((sparsity, "centred") for sparsity in (3e-3, 3e-2)),
)
# Larger actors, with their steps, and the transitions that they need.
_LARGER: tuple[tuple[tuple[int, ...], int, int], ...] = (
    ((256, 256), 6000, 2000),
    ((256, 256, 256), 20_000, 10_000),
)
_DROPOUT = 0.1
_LONGER = 3  # times the steps, where the actor keeps its size
# A candidate must lower a simpler one's error by this share, over the root of the number of
# episodes, and by at most the second. Less may be luck.
_MARGIN, _MOST_MARGIN = 0.6, 0.15
# With chunks, or once width has paid, more of it stays unless the error grows this much. People act
# in several ways, and a network that commits to one plays better than its error says.
_TOLERATED = 1.5
_GOOD = 0.02  # a clone that leaves less of the actions' variance is made no larger or longer
_FOLDS = 5
_LEAST_ROWS, _MANY_ROWS = 20, 2000  # to hold any out, and for one fold to be enough
_LEAST_STEPS = 500  # of cloning, below which the error would say nothing
_STEPS_AT_ONCE = 50
_TRIED_HISTORY, _BYTES_FOR_A_TRIAL = 4, 2**26


def has_search(inputs: Inputs) -> bool:
    config, demos = inputs.config, inputs.demos
    new = not (config.init_from or inputs.checkpoint) and usual_clone(config).steps >= _LEAST_STEPS
    rows = len(demos) if demos and config.learner.clone_search else 0
    plain = not inputs.vision and is_plain_mlp(config.learner, inputs.task.codec)
    return new and rows >= _LEAST_ROWS and (inputs.needs_encoder or plain)


def rows_for_encoder(inputs: Inputs) -> np.ndarray:
    """Those of the demonstrations that an image encoder may train on. A search keeps fold 0."""
    assert inputs.demos is not None
    rows = np.arange(len(inputs.demos))
    return rows[_folds(inputs.demos, rows) != 0] if has_search(inputs) else rows


def _takes_residuals(inputs: Inputs) -> bool:
    """Only a squashed actor of ReLU units can be exported as one of actions."""
    config = inputs.config
    fits = config.learner.activation_fn == "relu" and isinstance(inputs.task.action_space, Box)
    return fits and all(vars(each).get("takes_residuals") for each in plugin_classes(config))


class Search:
    """`record` grows with each candidate. Those that it holds already are not trained again."""

    def __init__(
        self,
        inputs: Inputs,
        record: CloneSearch,
        check_stop: Callable[[], None],
        progress: Progress,
    ) -> None:
        assert inputs.demos is not None
        self._inputs, self._config, self._demos = inputs, inputs.config, inputs.demos
        self._record, self._check_stop, self._progress = record, check_stop, progress
        wanted = _takes_residuals(inputs)
        self._encoded = cache(
            lambda scaling, history: encoded(
                inputs, Clone((), 0, 0, scaling, history, residual=wanted)
            )
        )
        found = self._encoded("standardised", None)[1].residual
        self._usual = replace(usual_clone(self._config), residual=found is not None)
        self._variance, self._has_chunks = self._blind_error(), self._config.policy.chunk > 1

    def run(self) -> Clone:
        log.info("Choosing how to clone, by the error on held-out demonstrations.")
        with self._progress:
            plain = self._measured(self._usual)
            if self._is_flattered(plain):
                return self._usual
            others = (
                replace(plain, sparsity=sparsity * self._variance, scaling=scaling)  # type: ignore[arg-type]
                for sparsity, scaling in _REGULARISED
            )
            best = min(map(self._measured, others), key=attrgetter("error"))
            best = best if self._is_better(best, plain) else plain
            self._try_history(best)
            return self._with_dropout(self._grown(best, plain))

    def _is_flattered(self, clone: Clone) -> bool:
        """Frames give no such precision, unless the held-out ones repeat their neighbours. SAC's
        warm-up may not find that out, because an unknown frame can have familiar features."""
        exact = (clone.error or 0) < LEAST_ERROR
        return exact and bool(self._inputs.vision) and not clone.whole_episodes

    def _grown(self, best: Clone, plain: Clone) -> Clone:
        for layers, steps in self._growth():
            if self._is_good(best):
                break
            for_people = layers != plain.net_arch and (self._has_chunks or plain.residual)
            like = self._for_people(best, plain) if for_people else best
            grown = self._measured(replace(like, net_arch=layers, steps=steps))
            favoured = for_people or best.net_arch != plain.net_arch
            if not ((favoured and _is_tolerable(grown, best)) or self._is_better(grown, best)):
                break
            best = grown
        return best

    def _with_dropout(self, best: Clone) -> Clone:
        """The largest actor can learn every episode by heart. With chunks that does no harm, and
        dropout blurs the ways that it must tell apart."""
        relu = self._config.learner.activation_fn == "relu"
        if best.net_arch != _LARGER[-1][0] or self._has_chunks or not relu:
            return best
        thinned = self._measured(replace(best, dropout=_DROPOUT))
        return thinned if self._is_better(thinned, best) else best

    def _for_people(self, best: Clone, plain: Clone) -> Clone:
        """Chunks and target positions are typical of people's demonstrations. A wide actor can tell
        their ways apart, if no input is pruned for a small gain and a chunk's loss is robust."""
        continuous = self._encoded(plain.scaling, None)[1].actions.continuous
        scale = float(f"{plain.error:.2g}")  # rounded, to be alike on every device
        like = plain if _is_tolerable(plain, best) else best
        return replace(like, robust=scale * (continuous and self._has_chunks))

    def _growth(self) -> list[tuple[tuple[int, ...], int]]:
        """Ever costlier layers and steps, as far as the settings leave them open."""
        config, usual = self._config, self._usual
        sizes = [each[:2] for each in _LARGER if len(self._demos) >= each[2]]
        sizes = sizes if config.learner.net_arch == "auto" else []
        if config.algo.cloning_steps(config.total_steps) != "auto":
            return [(layers, usual.steps) for layers, _ in sizes]
        longer = usual.net_arch, _LONGER * usual.steps
        return [(layers, min(steps, config.total_steps)) for layers, steps in sizes or [longer]]

    def _try_history(self, best: Clone) -> None:
        """For advice only: a clone may lower its error by repeating its last action."""
        config = self._config
        in_order = self._demos.episode_length and config.demos.subsample == 1
        cheap = config.policy.history == 1 and self._demos.nbytes < _BYTES_FOR_A_TRIAL
        if cheap and in_order and not (self._inputs.vision or self._is_good(best)):
            self._measured(replace(best, history=_TRIED_HISTORY))

    def _is_better(self, clone: Clone, simpler: Clone) -> bool:
        margin = min(_MARGIN / math.sqrt(self._demos.episodes), _MOST_MARGIN)
        return (clone.error or 0) < (1 - margin) * (simpler.error or 0)

    def _is_good(self, clone: Clone) -> bool:
        return (clone.error or 0) <= _GOOD * self._variance

    def _blind_error(self) -> float:
        """The actions' variance, or the loss of a choice that knows only their frequencies."""
        _, encoder, expert = self._encoded("standardised", None)
        assert expert is not None
        actions = expert.buffer.storage.action
        shares = actions.mean(0)
        error = actions.var(0).mean() if encoder.actions.continuous else -shares.xlogy(shares).sum()
        return float(f"{float(to_numpy(error)):.2g}")  # rounded, to be alike on every device

    def _measured(self, clone: Clone) -> Clone:
        tried = self._record.tried
        if clone not in tried:
            began = time.perf_counter()
            folds = range(1 if len(self._demos) >= _MANY_ROWS or self._inputs.vision else 2)
            error = float(np.mean([self._error(clone, fold) for fold in folds]))
            # A clone that diverges loses. If all do, training reports it.
            error = error if math.isfinite(error) else float(np.finfo(np.float32).max)
            seconds, whole = time.perf_counter() - began, _has_every_fold(self._demos)
            tried.append(replace(clone, error=error, whole_episodes=whole, seconds=seconds))
        return tried[tried.index(clone)]

    def _error(self, clone: Clone, fold: int) -> float:
        """Every candidate has the same seed, so that luck favours none."""
        task, encoder, expert = self._encoded(clone.scaling, clone.history)
        assert expert is not None
        held, device = _folds(self._demos, expert.order) == fold, encoder.device
        kept, unseen = (_rows(expert, rows) for rows in (~held, held))
        seed = derive_seed(self._config.seed or 0, Stream.CLONING, fold)
        with own_generators(seed, device), room_for_networks(self._config, task.codec.size, device):
            setup = build_setup(self._inputs, task, encoder, clone)
            self._train(setup, kept, clone)
        with torch.no_grad():
            outputs = torch.cat([setup.policy.actor.outputs(part.obs) for part in unseen.chunks()])
            error = setup.policy.actor.distribution.error(outputs, unseen.action)
        if (own := encoder.residual) and (usual := self._encoded(clone.scaling, None)[1].residual):
            error = error * (own.scale / usual.scale).square().mean()  # a history shrinks the unit
        return float(to_numpy(error)) if outputs.isfinite().all() else math.inf

    def _train(self, setup: Setup, rows: Transitions, clone: Clone) -> None:
        cloner = make_cloner(setup, Cloning.alone(rows, clone), _STEPS_AT_ONCE)
        settings, note = setup.learner, f"clone {len(self._record.tried) + 1}: {described(clone)}"
        for step in range(0, clone.steps, _STEPS_AT_ONCE):
            self._check_stop()
            self._progress.show({"": Bar(step, clone.steps, note)}, f"Trying {note}")
            cloner.run(settings.learning_rate * settings.rate_factor(step, clone.steps))


def _folds(demos: Demonstrations, rows: np.ndarray) -> np.ndarray:
    """For those rows. They go by whole episodes, or by stretches if those are too few."""
    folds = _episode_folds(demos)[rows]
    if len(np.unique(folds)) == _FOLDS:
        return folds
    return (np.argsort(np.argsort(rows)) * 4 * _FOLDS // len(folds) + 2) % _FOLDS


def _episode_folds(demos: Demonstrations) -> np.ndarray:
    """For each row."""
    assert demos.lengths is not None
    lengths = demos.lengths[demos.lengths > 0]
    return np.arange(len(lengths)).repeat(lengths) % _FOLDS


def _has_every_fold(demos: Demonstrations) -> bool:
    return bool(_episode_folds(demos).max() == _FOLDS - 1)


def described(clone: Clone) -> str:
    lasso = f", a group lasso of {clone.sparsity:.2g}" * bool(clone.sparsity)
    history = f", a history of {clone.history}" * bool(clone.history)
    size = f"layers {list(clone.net_arch)}, {clone.steps:,} steps"
    others = ", a robust loss" * bool(clone.robust) + ", dropout" * bool(clone.dropout)
    return f"{size}, {clone.scaling} inputs{lasso}{history}{others}"


def _is_tolerable(clone: Clone, best: Clone) -> bool:
    return (clone.error or 0) < _TOLERATED * (best.error or 0)


def _rows(expert: Expert, chosen: np.ndarray) -> Transitions:
    storage = expert.buffer.storage
    return storage[to_device(np.flatnonzero(chosen), storage.rows.device)]
