"""Write demonstrations from a run, an SB3 model, a function or the keyboard.

Usage: python -m runner record run=RUN_DIR out=FILE.npz [checkpoint=true|false]
       python -m runner record policy=FILE.zip env=NAME out=FILE.npz
       python -m runner record policy=module.function env=custom env.id=ID out=FILE.npz
       python -m runner record policy=keyboard env=NAME out=FILE.npz [fps=N]
                               ['keys={left:ACTION,right:ACTION,none:ACTION}']

Each also takes episodes=20, seed=N, device=cpu, overwrite=true and the env settings, such as
env.kwargs.KEY=VALUE. With run=, those change the run's own. With policy=, --config-dir finds an
env file of yours. deterministic=false samples the actions of a run or a model.

A run that has not finished plays its latest checkpoint. checkpoint=false plays its policy.zip.
Opening a stock SB3 model can run code, so name only one that you trust.
"""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from runner.api.recording import record
from runner.api.run import load
from runner.cli.arguments import parse_arguments
from runner.config.compose import CommandLine
from runner.config.overrides import read_changes, split_env_words
from runner.config.schema import Count, Positive, Section
from runner.errors import InputError


class Arguments(Section):
    run: Path | None = None
    policy: str | None = None
    out: Path
    episodes: Count = 20
    device: str = "cpu"
    seed: int | None = None
    overwrite: bool = False
    checkpoint: bool | None = None
    deterministic: bool = True
    keys: str | None = None
    fps: Positive | None = None


def main(words: list[str]) -> int:
    flags = ArgumentParser("python -m runner record", add_help=False, allow_abbrev=False)
    flags.add_argument("--config-dir", "-cd")
    found, words = flags.parse_known_args(words)
    about_env, words = split_env_words(words)
    arguments = parse_arguments("record", Arguments, words, also="the env settings")
    if bool(arguments.run) == bool(arguments.policy):
        raise InputError(
            "`record` needs either run=RUN_DIR or policy=FILE.zip|module.function|keyboard."
        )
    record(
        None,
        load(arguments.run) if arguments.run else arguments.policy,
        **arguments.model_dump(exclude={"run", "policy", "keys"}),
        settings=about_env,
        keys=_keys(arguments.keys) if arguments.keys else None,
        config_dir=found.config_dir,
    )
    return 0


def _keys(text: str) -> dict[Any, Any]:
    keys = read_changes(CommandLine([f"keys={text}"]))["keys"]
    if not isinstance(keys, dict):
        raise InputError(f"keys={text} gives no key an action. Write 'keys={{KEY:ACTION,...}}'.")
    return keys
