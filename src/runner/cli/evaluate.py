"""Measure a run's policy. With run= alone, this repeats a finished run's final evaluation.

Usage: python -m runner evaluate run=RUN_DIR [episodes=N] [seed=N] [device=cpu] [json=true]
                                 [video=FILE.mp4|FILE.webm|FILE.gif] [overwrite=true]
                                 [env.id=ID] [env.kwargs.KEY=VALUE] [env.wrappers=[...]]
                                 [deterministic=false] [checkpoint=true|false]

The env settings change those of the run. deterministic=false samples the policy's actions.
A run that has not finished plays its latest checkpoint. checkpoint=false plays its policy.zip.
"""

import json
from dataclasses import asdict
from pathlib import Path

from pydantic import Field

from runner.cli.arguments import parse_arguments
from runner.cli.overrides import read_changes, split_env_words
from runner.config.compose import CommandLine
from runner.config.schema import Count, Section
from runner.envs.video import prefer_offscreen_rendering
from runner.runs.summary import FIGURES, interval_text
from runner.system.files import Output


class Arguments(Section):
    run: Path
    episodes: Count | None = None
    video: Path | None = None
    overwrite: bool = False
    device: str = "cpu"
    seed: int | None = None
    checkpoint: bool | None = None
    deterministic: bool = True
    as_json: bool = Field(False, alias="json")


def main(words: list[str]) -> int:
    about_env, words = split_env_words(words)
    arguments = parse_arguments("evaluate", Arguments, words, also="the env settings")
    changes = read_changes(CommandLine(about_env))
    video = Output(arguments.video, arguments.overwrite) if arguments.video else None
    if video:
        prefer_offscreen_rendering()
    from runner.evaluation.saved_policy import open_policy  # only now: it imports torch

    run, device, seed = arguments.run, arguments.device, arguments.seed
    with open_policy(run, device, seed, checkpoint=arguments.checkpoint, changes=changes) as policy:
        if video:
            policy.film(video, arguments.deterministic)
        found = policy.evaluate(arguments.episodes, arguments.deterministic)
    if arguments.as_json:
        print(json.dumps(asdict(found)))
        return 0
    print(f"Played {policy} (episodes: {found.episodes}).")
    for name, (label, form) in FIGURES.items():
        if (value := getattr(found, name)) is not None:
            line = f"{label.capitalize()} {value:{form}}"
            if name == "return_mean" and found.interval:
                line += f", {interval_text(found.interval, form)}"
            if name == "success_rate" and found.success_interval:
                line += f", {interval_text(found.success_interval, form)}"
            own = found.expert.get(name)
            print(line if own is None else f"{line} (expert {own:{form}})")
    if found.env_changed:
        print("The score's scale and the expert's figures are from the run's own environment.")
    if arguments.video:
        print(f"Video in {arguments.video}")
    return 0
