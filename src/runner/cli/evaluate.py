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

from runner.api.run import evaluate
from runner.cli.arguments import parse_arguments
from runner.config.overrides import split_env_words
from runner.config.schema import Count, Section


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
    found = evaluate(**arguments.model_dump(exclude={"as_json"}), settings=about_env)
    if arguments.as_json:
        print(json.dumps(asdict(found)))
        return 0
    print(found)
    if arguments.video:
        print(f"Video in {arguments.video}")
    return 0
