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
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.cli.arguments import parse_arguments
from runner.cli.overrides import read_changes, split_env_words
from runner.config.compose import CommandLine
from runner.config.registry import parse_common
from runner.config.schema import Count, Positive, Section
from runner.errors import InputError
from runner.system.files import Output

if TYPE_CHECKING:
    from runner.evaluation.recorder import Recorder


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
    _check(arguments, about_env)
    out = Output(arguments.out, arguments.overwrite)
    line = CommandLine(about_env + [f"--config-dir={found.config_dir}"] * bool(found.config_dir))
    from runner.evaluation.recorder import Recorder

    recorder = Recorder(out)
    try:
        with closing(recorder):
            (_record_run if arguments.run else _record_expert)(arguments, line, recorder)
    finally:
        if recorder.saved:
            mean = recorder.return_mean()
            paid = "no rewards" if mean is None else f"a mean return of {mean:.1f}"
            print(f"Recorded {recorder.saved} episodes with {paid} in {out.path}")
    if not recorder.saved:
        print("No episode was kept, so nothing was written.")
    return 0


def _check(arguments: Arguments, about_env: list[str]) -> None:
    if bool(arguments.run) == bool(arguments.policy):
        raise InputError(
            "`record` needs either run=RUN_DIR or policy=FILE.zip|module.function|keyboard."
        )
    if arguments.out.suffix != ".npz":
        raise InputError(f"out={arguments.out}: `record` writes npz files. End the name in .npz.")
    if arguments.policy and not about_env:
        raise InputError("policy= needs an environment. Add env=NAME, or env=custom env.id=ID.")
    keyboard = arguments.policy == "keyboard"
    for key, wanted, given in (
        ("checkpoint", "run=", arguments.run),
        ("keys", "policy=keyboard", keyboard),
        ("fps", "policy=keyboard", keyboard),
        ("deterministic", "a run or an SB3 model", not keyboard),
    ):
        if key in arguments.model_fields_set and not given:
            raise InputError(f"{key}= goes only with {wanted}. Leave it out.")


def _record_run(arguments: Arguments, line: CommandLine, recorder: "Recorder") -> None:
    from runner.evaluation.saved_policy import open_policy  # only now: it imports torch

    assert arguments.run is not None
    run, device, seed, changes = arguments.run, arguments.device, arguments.seed, read_changes(line)
    with open_policy(run, device, seed, checkpoint=arguments.checkpoint, changes=changes) as policy:
        policy.record(arguments.episodes, recorder, arguments.deterministic)
    print(f"Played {policy}.")


def _record_expert(arguments: Arguments, line: CommandLine, recorder: "Recorder") -> None:
    assert arguments.policy is not None
    own = {"device": arguments.device, "seed": arguments.seed or 0}
    config = parse_common(line.settings(line.compose(), own))
    keys = _keys(arguments.keys) if arguments.keys else None
    from runner.evaluation.experts import record_keyboard, record_policy

    if arguments.policy == "keyboard":
        record_keyboard(config, arguments.episodes, recorder, keys, arguments.fps)
    else:
        policy, deterministic = arguments.policy, arguments.deterministic
        record_policy(policy, config, arguments.episodes, recorder, deterministic)


def _keys(text: str) -> dict[Any, Any]:
    keys = read_changes(CommandLine([f"keys={text}"]))["keys"]
    if not isinstance(keys, dict):
        raise InputError(f"keys={text} gives no key an action. Write 'keys={{KEY:ACTION,...}}'.")
    return keys
