"""`python -m runner evaluate run=RUN_DIR [episodes=N] [video=FILE]`"""

import json
from dataclasses import asdict
from pathlib import Path

from runner.cli.arguments import parse_arguments
from runner.config import Count, Section
from runner.envs.video import prefer_offscreen_rendering


class Arguments(Section):
    run: Path
    episodes: Count | None = None
    video: Path | None = None
    device: str = "cpu"
    seed: int | None = None


def main(words: list[str]) -> int:
    as_json = "json=true" in words
    plain = [word for word in words if word not in ("json=true", "json=false")]
    arguments = parse_arguments("evaluate", Arguments, plain)
    if arguments.video:
        prefer_offscreen_rendering()
    from runner.trained import open_trained  # only now: it imports torch

    with open_trained(arguments.run, arguments.device, arguments.seed) as policy:
        if arguments.video:
            policy.film(arguments.video)
        found = policy.evaluate(arguments.episodes)
    if as_json:
        print(json.dumps(asdict(found)))
        return 0
    interval = ", 95% interval {:.1f} to {:.1f}".format(*found.interval) if found.interval else ""
    print(f"Return {found.return_mean:.1f}{interval} (episodes: {len(found.returns)})")
    if found.score is not None:
        print(f"Score {found.score:.3f}")
    if arguments.video:
        print(f"Video in {arguments.video}")
    return 0
