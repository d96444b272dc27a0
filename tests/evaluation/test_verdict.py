import pytest

from runner.evaluation.verdict import advice
from runner.runs.record import Result


def given(curve, accuracy=0.7, cloned=0.1, name="score", **figures):
    rows = [
        {"step": 100 * step, f"eval/{name}": value, "disc/accuracy": accuracy}
        for step, value in enumerate(curve)
    ]
    figures = {name: curve[-1], "cloned_start": cloned and {name: cloned}, **figures}
    result = Result("finished", 500, 0, "cpu", 1.0, **figures)
    return " ".join(advice(result, rows, "RESUME"))


RISING, FLAT = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6], [0.5] * 6


def test_no_advice_without_a_cause():
    assert given(FLAT) == ""
    assert given([0.1, 0.3, 0.5, 0.7, 0.9, 1.0], accuracy=1.0) == ""  # an expert needs none


def test_still_improving_gives_the_command():
    assert given(RISING).endswith("To train on: RESUME")
    assert "improving" in given(RISING[::-1], cloned=2.0, name="expert_distance")
    assert given(RISING, cloned=2.0, name="expert_distance") == ""


def test_a_saturated_discriminator():
    assert "saturated" in given(FLAT, accuracy=0.995)


@pytest.mark.parametrize("score, remedy", [(0.5, "Raise total_steps"), (1.0, "algo=bc")])
def test_no_better_than_cloning(score, remedy):
    said = given([score] * 6, cloned=score - 0.01)
    assert "no better than its cloned start" in said and remedy in said
    assert given([score] * 6, cloned=None) == ""


@pytest.mark.parametrize("name, saved, cloned", [("score", 0.48, 0.75), ("success_rate", 0.7, 1.0)])
def test_a_saved_policy_that_is_worse_than_its_start_is_called_so(name, saved, cloned):
    said = given([saved] * 6, cloned=cloned, name=name, policy_step=500)
    assert "worse than its cloned start" in said and "no better" not in said


def test_falling_success_is_not_called_improving_whatever_the_distance_does():
    successes, distances = [0.2, 0.2, 0.15, 0.15, 0.1, 0.1], RISING[::-1]
    rows = [
        {"step": step, "eval/success_rate": success, "eval/expert_distance": distance}
        for step, (success, distance) in enumerate(zip(successes, distances, strict=True))
    ]
    start = {"success_rate": 0.2, "expert_distance": 0.6}
    result = Result("finished", 5, success_rate=0.1, expert_distance=0.1, cloned_start=start)
    said = " ".join(advice(result, rows, "RESUME"))
    assert "improving" not in said and "no better" in said and "succeeds in 10%" in said


def test_a_policy_that_never_reaches_the_end_is_not_called_enough():
    ends = {"terminated_share": 0.0, "expert_terminated_share": 1.0, "expert_own_distance": 0.3}
    said = given([0.3] * 6, cloned=0.3, name="expert_distance", **ends)
    assert "Cloning is enough" not in said and "0% of them terminate, against 100%" in said


@pytest.mark.parametrize("own, verdict", [(0.97, "cannot tell"), (0.3, "Cloning is enough")])
def test_a_small_distance_counts_only_where_the_demonstrations_are_alike(own, verdict):
    said = given([0.3] * 6, cloned=0.3, name="expert_distance", expert_own_distance=own)
    assert verdict in said and ("enough" in said) != ("cannot tell" in said)
