"""What each determinism mode costs on a device, and whether its runs match bit for bit."""

import argparse
import statistics

from common import header, row, train, workspace

MODES = ("strict", "seeded", "fast")
STEPS = {"sac": 4000, "ppo": 30720}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--learners", nargs="+", default=list(STEPS))
    parser.add_argument("overrides", nargs="*", help="for example another task, or a CNN")
    arguments = parser.parse_args()
    header("Device", "Learner", "Mode", "Steps/s, median", "Range", "Repeats identical")
    for learner in arguments.learners:
        words = [f"learner={learner}", f"total_steps={STEPS[learner]}", "tracking.enabled=false"]
        words += ["eval.every=0", "eval.episodes=1", f"device={arguments.device}"]
        results = {mode: [] for mode in MODES}
        for _ in range(arguments.repeats):  # interleaved, so that drift touches every mode alike
            for mode in MODES:
                with workspace() as path:
                    run = train(path / "run", [*words, f"determinism={mode}", *arguments.overrides])
                    results[mode].append(run.read_result())
        for mode, repeats in results.items():
            speeds = [result.steps / result.train_seconds for result in repeats]
            identical = len({result.weights_sha256 for result in repeats}) == 1
            row(
                repeats[0].device,
                learner.upper(),
                f"`{mode}`",
                f"{statistics.median(speeds):,.0f}",
                f"{min(speeds):,.0f} to {max(speeds):,.0f}",
                "yes" if identical else "no",
            )


if __name__ == "__main__":
    main()
