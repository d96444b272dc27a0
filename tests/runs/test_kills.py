import re
import subprocess
import sys
from pathlib import Path

import pytest

SOAK = Path(__file__).parents[2] / "benchmarks" / "soak.py"


@pytest.mark.slow
def test_every_algorithm_and_learner_survives_sigkill_on_pendulum_and_hopper():
    done = subprocess.run([sys.executable, SOAK, "--kills", "16"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.match(r"\d+ kills \([1-9]\d* in warm-up, [1-9]\d* in a checkpoint write", done.stdout)
