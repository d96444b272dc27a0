"""What holds a skilled actor near its start while its critics are new."""

from typing import Any

import torch

from runner.config.schema import guiding_steps
from runner.data.buffer import Buffer
from runner.data.transitions import Sampler
from runner.learners.objective import Cloning
from runner.learners.setup import Setup
from runner.nn.state import restore

_ROWS, _BATCH_SIZE = 2048, 64
_ROUNDS_A_DRAW = 25
# Half of the visited states get noise of this many standard deviations. That holds the actor also
# beside them, where the critics can only guess.
_JITTER = 0.3
# The weight falls from this many times its last value, by the time that the critics can guide the
# actor or a shorter run ends. A run with still fewer transitions than this does not hurry it.
_AT_FIRST, _SHORTEST_FALL = 15, 25_000
# Critics that see residuals pull harder, and what they know must first outweigh the demonstrations.
# So until the run has this many steps for each of those, the weight is larger by what is lacking.
_STEPS_FOR_A_ROW = 25


def steps_given_and_needed(setup: Setup) -> tuple[int, int]:
    """Those that the run gives its critics, and those after which they can guide the actor."""
    chunk = setup.task.chunk  # steps in a transition
    needed = guiding_steps(setup.policy.encoder.actions.size)
    return max(setup.total_steps, chunk * _SHORTEST_FALL), chunk * needed


class Anchor:
    """A cloning term towards a frozen copy of the policy, in the states that the learner visits.

    Without it, Adam follows a young critic's noise as fast as it would a true gradient. Any term
    for the `expert` is part of `cloning` too: the two share its rows according to their weights.
    """

    def __init__(self, setup: Setup, weight: float, expert: Cloning | None) -> None:
        self._live, self._generator, self._expert = setup.policy, setup.generator, expert
        self.frozen, encoder = setup.policy.copy(), setup.policy.encoder
        self._rows, self._last_weight = encoder.allocate(_ROWS), weight
        self._expert_weight = float(expert.weight) if expert else 0.0
        self._span = min(steps_given_and_needed(setup))
        self._enough = _STEPS_FOR_A_ROW * len(expert.expert) if expert and encoder.residual else 0
        for tensor in self._rows.tensors.values():
            tensor.zero_()
        self._weight, self._rounds = self._rows.rows.new_zeros(()), 0
        size = 2 * (expert.batch_size or setup.learner.batch_size) if expert else _BATCH_SIZE
        self.cloning = Cloning(self._rows, self._weight, size)

    @torch.no_grad()
    def hold(self, buffer: Buffer, steps: int, share: float) -> None:
        """Before each round in which the actor moves. The first notes where it stands.

        `share` is the actor's, of the learning rate. A low rate alone would hardly slow it,
        because Adam soon gets to wherever critics and anchor balance.
        """
        if not self._rounds:
            self.frozen = self._live.copy()
        own = self._last_weight * _AT_FIRST ** (1 - self.progress(steps))
        own *= max(self._enough / steps, 1)
        whole = own + self._expert_weight
        if self._rounds % _ROUNDS_A_DRAW == 0:
            self._draw(buffer, round(_ROWS * own / whole))
        self._rounds += 1
        self._weight.fill_(whole / share)

    def let_go(self, expert_weight: float) -> None:
        """From now on there is only the expert's term, with that weight."""
        self._last_weight, self._expert_weight = 0.0, expert_weight

    def progress(self, steps: int) -> float:
        """Of the weight's fall, from 0 to 1."""
        return min(steps / self._span, 1)

    def _draw(self, buffer: Buffer, count: int) -> None:
        """That many visited states. The other rows are the expert's."""
        if count:
            self._draw_visited(buffer, count)
        if self._expert and count < _ROWS:
            size = torch.full_like(buffer.filled, len(self._expert.expert))
            Sampler(self._expert.expert, size, self._rows[count:], self._generator).draw()

    def _draw_visited(self, buffer: Buffer, count: int) -> None:
        """With what the frozen policy does there."""
        visited = buffer.sampler(self._rows[:count], self._generator).draw()
        jittered = visited.obs.vector[: count // 2]
        if jittered.numel():  # images stay as they are
            noise = jittered.new_empty(jittered.shape).normal_(generator=self._generator)
            jittered.addcmul_(noise, visited.obs.vector.std(0), value=_JITTER)
        self.frozen.follow(self._live)
        actor, continuous = self.frozen.actor, self.frozen.encoder.actions.continuous
        for part in visited.chunks():
            outputs, no_noise = actor.outputs(part.obs), torch.zeros_like(part.action)
            usual = actor.distribution.sample(outputs, no_noise)
            part.action.copy_(usual if continuous else outputs.softmax(1))

    def state_dict(self) -> dict[str, Any]:
        start = self.frozen.actor.flat.state_dict()
        return {"rounds": self._rounds, "start": start, "rows": self._rows.tensors}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rounds = state["rounds"]
        restore(self.state_dict(), state)
