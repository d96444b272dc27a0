"""The gaps between a robot's steps, in an environment that sleeps to keep 20 steps a second.

Further arguments are settings, such as env.id= and demos.path=.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from common import header, row, train, workspace

PERIOD, LATE = 0.05, 0.06  # seconds


class Paced(gymnasium.Wrapper):
    """It writes the times of each episode's steps to `file` when it is closed."""

    def __init__(self, env: gymnasium.Env, file: str) -> None:
        super().__init__(env)
        self._file, self._episodes, self._last = Path(file), [], 0.0

    def reset(self, **kwargs: Any) -> Any:
        self._episodes.append([])
        return super().reset(**kwargs)

    def step(self, action: Any) -> Any:
        time.sleep(max(0, self._last + PERIOD - time.perf_counter()))
        self._last = time.perf_counter()
        self._episodes[-1].append(self._last)
        return super().step(action)

    def close(self) -> None:
        self._file.write_text(json.dumps(self._episodes))
        super().close()


def main() -> None:
    with workspace() as path:
        wrapper = f"{{name:control_loop.Paced,kwargs:{{file:'{path / 'times.json'}'}}}}"
        words = ["env=robot", "env.id=Pendulum-v1", "demos.path=bundled:pendulum"]
        train(
            path / "run", [*words, "total_steps=5000", f"env.wrappers=[{wrapper}]", *sys.argv[1:]]
        )
        episodes = json.loads((path / "times.json").read_text())
    gaps = {
        "Within episodes": np.concatenate([np.diff(times) for times in episodes]),
        "All, across resets too": np.diff(np.concatenate(episodes)),
    }
    header("Gaps", "Number", f"Under {1000 * LATE:.0f} ms", "99th percentile, ms", "Longest, ms")
    for name, each in gaps.items():
        slowest = (f"{1000 * np.percentile(each, share):.1f}" for share in (99, 100))
        row(name, f"{len(each):,}", f"{np.mean(each < LATE):.2%}", *slowest)


if __name__ == "__main__":
    main()
