"""The final between the start, the best candidate and the last policy."""

from types import SimpleNamespace

import pytest

from runner.envs.tally import Tally
from runner.evaluation.budget import Budget
from runner.evaluation.episodes import Episode, Episodes
from runner.evaluation.selection import Candidate, Selector
from running import composed

STEPS = {"start": 0, "best": 500, "last": 1000}


def winner(monkeypatch, **entrants):
    """Each has its successes in 20 episodes, which come first in both rounds, and its distance."""
    config, by_step = composed(()), {STEPS[name]: each for name, each in entrants.items()}

    def play(actor, count, max_steps, path, step):
        successes, distance = by_step[step]
        share = (successes + (path[1] == 1)) // 2
        return Episodes(Episode(total=distance, success=float(n < share)) for n in range(count))

    monkeypatch.setattr(Episodes, "distance", lambda played, *_: played[0].total)
    evaluator = SimpleNamespace(play=play, reference=True, reads_flags=True)
    policy = SimpleNamespace(player=list)
    selector = Selector(config, evaluator, "success", Budget(config, Tally(), 10))
    selector.start = Candidate(0, policy)
    selector.note(Candidate(500, policy), play(None, 1, 10, (0, 1), 500))
    step = selector.choose(Candidate(1000, policy), [])[0].step
    return next(name for name in STEPS if STEPS[name] == step)


@pytest.mark.parametrize(
    "start, best, last, saved",
    [
        ((1, 0.66), (1, 0.44), (0, 0.42), "last"),  # a lucky success
        ((0, 1.08), (7, 0.72), (0, 0.69), "best"),  # seven are no luck
        ((20, 0.5), (16, 0.3), (17, 0.3), "start"),
        ((10, 0.5), (8, 0.5), (8, 0.4), "last"),
        ((19, 0.44), (20, 0.44), (20, 0.43), "start"),  # nothing tells them apart
        ((0, 0.9), (0, 0.47), (0, 0.5), "last"),
        ((0, 0.9), (0, 0.4), (0, 0.5), "best"),
        ((0, 0.6), (0, 2.0), (0, 2.0), "start"),
    ],
)
def test_success_decides_beyond_luck_and_then_the_distance(start, best, last, saved, monkeypatch):
    assert winner(monkeypatch, start=start, best=best, last=last) == saved
