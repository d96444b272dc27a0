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
    assert given(RISING).endswith("RESUME total_steps=1000")
    assert "improving" in given(RISING[::-1], cloned=2.0, name="expert_distance")
    assert given(RISING, cloned=2.0, name="expert_distance") == ""


def test_a_saturated_discriminator():
    assert "saturated" in given(FLAT, accuracy=0.995)


@pytest.mark.parametrize("score, remedy", [(0.5, "Raise total_steps"), (1.0, "algo=bc")])
def test_no_better_than_cloning(score, remedy):
    said = given([score] * 6, cloned=score - 0.01)
    assert "no better than its cloned start" in said and remedy in said
    assert given([score] * 6, cloned=None) == ""
