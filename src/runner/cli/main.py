"""The entry point. It imports a command only once that command is asked for."""

import importlib
import os
import re
import signal
import sys
from collections.abc import Sequence
from types import ModuleType

from runner.errors import InputError, RunError
from runner.system.console import log_to_stderr
from runner.system.garbage import collect_less_often

COMMANDS = ("evaluate", "record", "export", "inspect", "sync", "report", "ui", "doctor", "search")
_SWEEPING = re.compile(r"-m|--multirun|hydra\.mode=MULTIRUN|sweep=(?!null$).*")

HELP = """\
gail-runner: adversarial imitation learning. `gail-runner` and `python -m runner` are the same.

Usage:
  python -m runner algo=gail learner=sac device=cuda      train
  python -m runner --config-dir conf algo=example         train with a plug-in of your own
  python -m runner -m learner=sac,ppo seed=0,1,2          sweep
  python -m runner sweep=learners                         sweep from a preset
  python -m runner search trials=N out=best.yaml          search for better settings
  python -m runner resume=RUN_DIR [total_steps=N] [device=cpu]
  python -m runner resume=SWEEP_DIR                       go on with the unfinished jobs
  python -m runner evaluate run=RUN_DIR [episodes=N] [video=FILE] [env.kwargs.KEY=VALUE]
  python -m runner record run=RUN_DIR episodes=N out=FILE.npz
  python -m runner record policy=ZIP|module.function|keyboard env=... out=FILE.npz
  python -m runner export run=RUN_DIR out=FILE.onnx|FILE.pt2
  python -m runner inspect demos.path=PATH env=... [json=true] [plot=FILE.png]
  python -m runner sync run=RUN_DIR                       send MLflow what it missed
  python -m runner report runs=SWEEP_DIR out=FILE.html
  python -m runner ui                                     open MLflow on this folder's runs
  python -m runner doctor device=cuda [json=true]         check a device before a long run

Choices (the default first):
  algo          gail, airl, bc, rl, pwil, sqil, iq, dagger
  learner       sac, ppo
  env           pendulum, cartpole, lander, hopper, halfcheetah, walker2d, custom or robot (env.id)
  device        auto, cpu, cuda, cuda:N, simulated
  determinism   seeded, strict, fast
  sweep         seeds, learners, algorithms, determinism, demos; methods, mujoco (need sweep.demos)

A sweep runs one job at a time. hydra/launcher=joblib runs one on each core, and
hydra/launcher=submitit_slurm sends them to Slurm.

Common settings:
  seed  total_steps  threads  env.id  env.kwargs  env.n_envs  demos.path  demos.episodes
  demos.subsample  learner.net_arch  learner.batch_size  algo.bc_weight  algo.state_only
  eval.every  eval.episodes  checkpoint.every  tracking.uri  tracking.experiment  callbacks
  name  tags.KEY  notes
Add `--cfg job` to a training command to see every setting with its value.
Add --help to any other command for its own help, and see --hydra-help for Hydra's flags.

Exit status: 0 done, 1 the run failed, 2 bad input, 128+N stopped by signal N.
"""


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    command, words = _command(words)
    if {"-h", "--help"} & set(words):
        print(HELP if command in ("train", "sweep") else _module(command).__doc__, end="")
        return 0
    # As `python -m` does, so that the console script finds env.id=my_module:Name-v0 too.
    if (here := os.getcwd()) not in sys.path:  # noqa: PTH109
        sys.path.insert(0, here)
    # Until a run takes over the signals, there is nothing to save.
    before = signal.signal(signal.SIGTERM, _terminate)
    try:
        log_to_stderr()
        collect_less_often()
        return int(_module(command).main(words))
    except (InputError, RunError) as error:
        from runner.tracking import redact

        print(f"Error: {redact(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except _Terminated:
        return 128 + signal.SIGTERM
    except KeyboardInterrupt as error:
        return 128 + getattr(error, "signal", signal.SIGINT)
    finally:
        signal.signal(signal.SIGTERM, before)


class _Terminated(BaseException):
    """Not a SystemExit, which inside an environment would pass for that one's own."""


def _terminate(*_: object) -> None:
    raise _Terminated


def _command(words: list[str]) -> tuple[str, list[str]]:
    if words and words[0] in COMMANDS:
        return words[0], words[1:]
    if any(re.match("resume(=|$)", word) for word in words):
        return "resume", words
    return "sweep" if any(map(_SWEEPING.fullmatch, words)) else "train", words


def _module(command: str) -> ModuleType:
    """Its docstring is the command's help."""
    return importlib.import_module(f"runner.cli.{command}")
