"""Several environments, stepped together."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from runner.envs.course import Course, matches
from runner.envs.episodic import derive_seed
from runner.envs.factory import EnvFactory
from runner.envs.limits import Limits
from runner.envs.spaces import Observations
from runner.envs.tally import Tally
from runner.envs.workers import LocalWorker, SubprocessWorker


class Step(NamedTuple):
    """One transition of each environment, in the environment's own units."""

    observations: Observations
    actions: np.ndarray  # as they were sent
    next_observations: Observations  # the true successor, even where an episode ended
    rewards: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray  # terminated or truncated
    successes: np.ndarray = np.empty(0)  # 1, 0, or NaN where the environment does not say


class EnvPool:
    """An environment is reset only when its next episode's observation is needed.

    A step in which one of them fails leaves the pool's `state` as it was.
    """

    limits: Limits | None = None
    copies = 1  # that step together when a single one is asked to
    taken: int  # the environments' steps in the last call of `step`, which chunks make more,
    singles: list[tuple[Step, np.ndarray | None]]  # and those steps, with their active rows

    def __init__(self, factory: EnvFactory, size: int, tally: Tally | None = None) -> None:
        self._kind: Any = SubprocessWorker if factory.config.subprocess else LocalWorker
        self._workers: list[Any] = []
        self._tally = tally or Tally()
        try:
            for _ in range(size):
                self._workers.append(self._kind(factory, self._tally))
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return len(self._workers)

    @property
    def plain(self) -> "EnvPool":
        """These environments without any history or chunks."""
        return self

    @property
    def is_lost(self) -> bool:
        """Whether others have played here, so that the episodes under way cannot go on."""
        return False

    def first(self, count: int) -> "EnvPool":
        """A pool that borrows the first few of these environments. It is not to be closed.

        It may play while they are between episodes here, and leaves this pool's state alone.
        """
        part = copy.copy(self)
        part._workers = self._workers[:count]
        return part

    def start(self, *seed_path: int) -> None:
        """Begin the series of episodes that the path seeds, with the state of new environments."""
        self._path, self._courses = seed_path, [Course() for _ in self._workers]
        self._series, self._due = object(), True

    @property
    def observations(self) -> Observations:
        """What to act on next."""
        if self._due:
            self._begin([row for row, course in enumerate(self._courses) if course.first is None])
            self._observations, self._due = stack([c.current for c in self._courses]), False
        return self._observations

    @property
    def beginning(self) -> list[bool]:
        """For each environment, whether its next step is an episode's first."""
        return [not course.length for course in self._courses]

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        """An environment that is not `active` rests, and its last outcome is given again."""
        if active is None:
            before, self._outcomes = self.observations, [None] * len(self)
        else:
            before = self._observations
        if self.limits:
            actions = self.limits.applied(actions, self._last_actions(actions))
        rows = range(len(self)) if active is None else np.flatnonzero(active).tolist()
        outcomes = self._call("step", {row: (actions[row],) for row in rows})
        for row, outcome in zip(rows, outcomes, strict=True):
            self._outcomes[row], course = outcome, self._courses[row]
            if outcome.ended:
                self._courses[row], self._due = course.following(outcome.state_dicts), True
            else:
                course.add(actions[row], outcome.observation)
        following, *columns, _ = zip(*self._outcomes, strict=True)
        self._observations, self.taken = stack(following), len(rows)
        step = Step(before, actions, self._observations, *map(np.array, columns))
        self.singles = [(step, active)]
        return step

    @contextmanager
    def as_one_step(self) -> Iterator[None]:
        """If one of the steps inside fails, the pool's `state` is that before the first."""
        before = list(map(copy.copy, self._courses))
        try:
            yield
        except BaseException:
            self._courses = before
            raise

    def ask(self, method: str, *args: Any) -> Any:
        """What a method of the first environment returns."""
        return self._call(method, {0: args})[0]

    def note_state(self) -> None:
        """Ask the environments for what outlives their episodes, so that `state` has it."""
        courses = enumerate(self._courses)
        rows = {row: () for row, c in courses if c.first is not None and c.noted is None}
        for row, state_dicts in zip(rows, self._call("state_dicts", rows), strict=True):
            self._courses[row].noted = state_dicts

    def abandon(self) -> None:
        """Give up the episodes that are under way."""
        self._courses = [c if c.first is None else c.following() for c in self._courses]
        self._due = True

    def state(self) -> list[dict[str, Any]]:
        return [course.state() for course in self._courses]

    def restore(self, states: Sequence[Mapping[str, Any]], *seed_path: int) -> bool:
        """Replay the episodes of `states`. False if an environment had to begin a new one."""
        self.start(*seed_path)
        return all([self._replay(row, state) for row, state in enumerate(states)])  # noqa: C419

    def close(self) -> None:
        self._kind.close_all(self._workers)

    def _replay(self, row: int, state: Mapping[str, Any]) -> bool:
        course = self._courses[row] = Course(state["episode"], state.get("before_reset"))
        if "actions" not in state:
            return True
        actions, noted = state["actions"], state.get("state_dicts")
        if exact := actions is not None:
            self._begin([row])
            # Actions that were chosen for another start could harm a real machine.
            exact = matches(course.first, state.get("first_sha256"))
            for action in np.asarray(actions):
                if exact:
                    (outcome,) = self._call("step", {row: (action,)})
                    course.add(action, outcome.observation)
                    exact = not outcome.ended
            exact = exact and matches(course.current, state["observation_sha256"])
        if exact:
            self._call("load", {row: (noted,)})
        elif actions is None or len(actions):
            self._courses[row], self._workers[row].user = course.following(noted), None
        return exact

    def _begin(self, rows: Sequence[int]) -> None:
        def seed(row: int, number: int) -> int:
            return derive_seed(*self._path, row, number)

        lent = [row for row in rows if self._workers[row].user is not self._series]
        self._call("take_over", {row: (seed(row, 0), self._courses[row].carried) for row in lent})
        firsts = self._call("reset", {row: (seed(row, self._courses[row].number),) for row in rows})
        for row, first in zip(rows, firsts, strict=True):
            self._courses[row].first = self._courses[row].current = first
            self._workers[row].user = self._series

    def _last_actions(self, like: np.ndarray) -> np.ndarray:
        none = np.full(like.shape[1:], np.nan)
        return np.array([course.last if course.length else none for course in self._courses])

    def _call(self, method: str, arguments: Mapping[int, tuple[Any, ...]]) -> list[Any]:
        """The answers of the environments in the rows that `arguments` has."""
        workers, answers = self._workers, []
        for row, each in arguments.items():
            workers[row].send(method, *each)
        try:
            for row in arguments:
                answers.append(workers[row].receive())
        except Exception:
            for row in list(arguments)[len(answers) + 1 :]:
                workers[row].discard()
            raise
        finally:
            self._tally.note()
        return answers


def stack(observations: Sequence[Any]) -> Observations:
    if isinstance(observations[0], dict):
        return {key: np.array([each[key] for each in observations]) for key in observations[0]}
    return np.array(observations)


def concatenate(steps: Iterable[Step]) -> Step:
    def joined(parts: Sequence[Any]) -> Any:
        if isinstance(parts[0], dict):
            return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        return np.concatenate(parts)

    return Step._make(map(joined, zip(*steps, strict=True)))


def take(observations: Observations, rows: Any) -> Any:
    if isinstance(observations, dict):
        return {key: values[rows] for key, values in observations.items()}
    return observations[rows]
