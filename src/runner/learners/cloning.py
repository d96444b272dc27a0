"""How an actor learns from an expert's actions: as a term of its loss, or from those alone."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor

from runner.data.transitions import Transitions
from runner.kernels.constants import KNEE, PRUNED
from runner.learners.objective import Cloning
from runner.learners.setup import Setup
from runner.learners.update import training_mode
from runner.nn.adam import Adam
from runner.policy.actor import Actor


class CloningTerm:
    """With the expert's rows for `steps` gradient steps. Without `cloning` it adds nothing."""

    def __init__(self, setup: Setup, cloning: Cloning | None, steps: int) -> None:
        self.actor, self.cloning, self._generator = setup.policy.actor, cloning, setup.generator
        size = (cloning.batch_size or setup.learner.batch_size) if cloning else 0
        self.rows = self.actor.flat.values.new_zeros(steps, size, dtype=torch.int64)
        # Dropout multiplies hidden unit i of sample j by kept[step, i + j]. That is as good as a
        # number for each pair, and drawing those would take longer than the step.
        shapes, layers = self.actor.flat.shapes, self.actor.layers[:-1]
        self._widths = [shapes[f"{layer[0]}.bias"][0] for layer in layers]
        count = sum(self._widths) + size if cloning and cloning.dropout else 0
        self.kept = self.actor.flat.values.new_zeros(steps, count)

    def draw(self) -> None:
        if self.cloning:
            self.rows.random_(len(self.cloning.expert), generator=self._generator)
            if share := self.cloning.dropout:
                self.kept.uniform_(generator=self._generator).ge_(share).div_(1 - share)

    def move_to_front(self, step: int) -> None:
        """What was drawn for that step takes the place of step 0's."""
        for drawn in (self.rows, self.kept):
            drawn[0] = drawn[step]

    def added_to(self, loss: Tensor, step: int) -> Tensor:
        if not (cloning := self.cloning):
            return loss
        batch = cloning.expert[self.rows[step]]
        with self._dropping(step):
            if cloning.robust:
                return loss + cloning.weight * self._robust_loss(batch, cloning.robust)
            return loss + cloning.weight * self.actor.cloning_loss(batch)

    @contextmanager
    def _dropping(self, step: int) -> Iterator[None]:
        """A factor that is not negative may come before a ReLU as well as after it."""
        with ExitStack() as hooks:
            if self.kept.numel():
                factors = (
                    self.kept[step].unfold(0, sum(self._widths), 1)[:-1].split(self._widths, 1)
                )
                for (name,), own in zip(self.actor.layers[:-1], factors, strict=True):
                    linear = self.actor.flat.module.get_submodule(name)
                    hooks.enter_context(linear.register_forward_hook(partial(_times, own)))
            yield

    def _robust_loss(self, batch: Transitions, scale: float) -> Tensor:
        """Where a person acts in several ways, it settles on one, and not on their mean."""
        outputs, no_noise = self.actor.outputs(batch.obs), torch.zeros_like(batch.action)
        errors = (self.actor.distribution.sample(outputs, no_noise) - batch.action).square().mean(1)
        return scale * (errors / (KNEE * scale)).log1p().mean()


class Cloner:
    """Behavioural cloning: `run` makes `steps` gradient steps on the cloning loss alone."""

    def __init__(self, setup: Setup, cloning: Cloning, steps: int) -> None:
        self.term, self.adam = CloningTerm(setup, cloning, steps), Adam(setup.policy.actor.flat)
        self.loss = self.adam.rate.new_zeros(())  # of the last step
        self.sparsity = cloning.sparsity
        self._graph = setup.graphs.new("cloning")

    def run(self, rate: float) -> None:
        self.adam.set_rate(rate)
        self._graph(self._round)

    def _round(self) -> None:
        self.term.draw()
        self._descend()

    def _descend(self) -> None:
        with training_mode(self.term.actor.io.is_custom, self.adam.flat.module):
            for step in range(len(self.term.rows)):
                loss = self.term.added_to(torch.zeros_like(self.loss), step)
                self.adam.descend(loss + self._penalty() if self.sparsity else loss)
                self.loss.copy_(loss.detach())

    def _penalty(self) -> Tensor:
        """A group lasso, which prunes the inputs that do not matter."""
        weight = first_layer(self.term.actor)
        kept = weight * (weight.abs() > PRUNED)
        return self.sparsity * (kept.square().sum(0) + PRUNED**2).sqrt().sum()


def _times(factors: Tensor, _module: object, _inputs: object, output: Tensor) -> Tensor:
    return output * factors


def first_layer(actor: Actor) -> Tensor:
    return actor.flat.module.get_parameter(f"{actor.layers[0][0]}.weight")


def make_cloner(setup: Setup, cloning: Cloning, steps: int) -> Cloner:
    if not setup.path.compiled:
        return Cloner(setup, cloning, steps)
    from runner.learners.compiled import CompiledCloner

    return CompiledCloner(setup, cloning, steps)
