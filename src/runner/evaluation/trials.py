"""Trials: the episodes of training that a candidate plays, without noise.

An off-policy learner learns from them as from any others, so they cost no further step. TD7
(Fujimoto et al., 2023) also chooses its policy by the episodes of training.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from runner.envs.pool import EnvPool, Step, take
from runner.envs.spaces import Observations
from runner.envs.windowed import PoolWrapper
from runner.evaluation.episodes import Episodes, Tape
from runner.evaluation.selection import Candidate
from runner.policy.policy import Policy


@dataclass
class _Entry:
    candidate: Candidate
    played: Episodes = field(default_factory=Episodes)


class Trials(PoolWrapper):
    """Training's environments. In a share of the episodes, a candidate's actions are sent in place
    of the learner's."""

    def __init__(
        self,
        pool: EnvPool,
        share: float,
        longest: int,
        new_tape: Callable[[], Tape],
        nominate: Callable[[int | None], Candidate | None],
        judge: Callable[[Candidate, Episodes], None],
    ) -> None:
        """`nominate` gets the latest candidate's step, and gives a new one if that is due. `judge`
        gets each candidate that has played its last episode. A trial ends after `longest` steps."""
        super().__init__(pool)
        self._share, self._longest, self._new_tape = share, longest, new_tape
        self._nominate, self._judge = nominate, judge
        self._entries: dict[int, _Entry] = {}  # by step: the latest, and those that still play
        self._tapes: dict[int, tuple[int, Tape]] = {}  # by row, with the candidate's step
        self._dealt = [False] * len(pool)  # whether it is settled who plays the row's episode
        self._credit = 0.0  # an episode is a trial if this is not negative
        self.recent = Episodes()  # that have ended; whoever draws the curve empties it

    @property
    def observations(self) -> Observations:
        return self.pool.observations

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        if not all(self._dealt):
            self._deal()
        if self._tapes:
            actions = actions.copy()
            for row, (nominated, _) in self._tapes.items():
                policy = self._entries[nominated].candidate.policy
                actions[row] = policy.act(take(self.observations, slice(row, row + 1)))[0]
        step = self.pool.step(actions)
        self.taken = self.pool.taken
        for row, (_, tape) in list(self._tapes.items()):
            for single, playing in self.pool.singles:
                if playing is None or playing[row]:
                    tape.add(single, row)
            if tape.episode.ended or tape.episode.length >= self._longest:
                self._end(row)
        if np.count_nonzero(step.ended):
            self._dealt = (self._dealt & ~step.ended).tolist()
        return step

    def drop_abandoned(self) -> None:
        """What was played of an abandoned episode does not count, and the trial begins again."""
        for row, (nominated, _) in self._tapes.items():
            if self.beginning[row]:
                self._tapes[row] = nominated, self._new_tape()

    def unjudged(self) -> list[tuple[Candidate, Episodes]]:
        return [(each.candidate, each.played) for each in self._entries.values() if each.played]

    def _deal(self) -> None:
        for row in (row for row, dealt in enumerate(self._dealt) if not dealt):
            self._dealt[row] = True
            if not self._share:
                continue
            if self._credit >= 0:
                if candidate := self._nominate(max(self._entries, default=None)):
                    self._entries[candidate.step] = _Entry(candidate)
                    self._retire()
                if not self._entries:
                    continue
                self._tapes[row], self._credit = (
                    (max(self._entries), self._new_tape()),
                    self._credit - 1,
                )
            self._credit += self._share

    def _end(self, row: int) -> None:
        nominated, tape = self._tapes.pop(row)
        for episodes in (self._entries[nominated].played, self.recent):
            episodes.append(tape.so_far())
        self._retire()

    def _retire(self) -> None:
        busy = {max(self._entries), *(nominated for nominated, _ in self._tapes.values())}
        for step in sorted(self._entries.keys() - busy):
            if (entry := self._entries.pop(step)).played:
                self._judge(entry.candidate, entry.played)

    def state_dict(self) -> dict[str, Any]:
        entries, tapes = self._entries.items(), self._tapes.items()
        return {
            "entries": {
                n: (e.candidate.policy.weights(), e.played.state_dict()) for n, e in entries
            },
            "tapes": {row: (n, vars(tape.so_far())) for row, (n, tape) in tapes},
            "dealt": self._dealt,
            "credit": self._credit,
            "recent": self.recent.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any], like: Policy) -> None:
        for step, (weights, played) in state["entries"].items():
            candidate = Candidate(step, like.copy(weights))
            self._entries[step] = _Entry(candidate, Episodes.restored(played))
        for row, (step, episode) in state["tapes"].items():
            self._tapes[row] = step, (tape := self._new_tape())
            (tape.episode,) = Episodes.restored([episode])
        self._dealt, self._credit = state["dealt"], state["credit"]
        self.recent = Episodes.restored(state["recent"])

    def begin_anew(self) -> None:
        """With no trials so far. The episodes that are under way stay the learner's."""
        self._dealt = [not begins for begins in self.beginning]
