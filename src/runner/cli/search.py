"""Search for better settings with Optuna, check the winner on fresh seeds, and write its config.

Usage: python -m runner search trials=N [out=best.yaml] [overwrite=true] [any training setting]
           [objective=expert_distance|score|success_rate|return] [seeds=5] [parallel=N]
           [prune=false] [keep=KEY,KEY] [space=FILE.yaml]

The training settings are where the search starts, and what its winner must beat. It varies a
default space, less the keys in keep=. To vary others instead, give them several values:
  learner.gamma=0.95,0.99 'learner.learning_rate=tag(log,interval(1e-4,1e-2))'
It takes a sweep's hydra/launcher and hydra.sweep.dir, and goes on with resume=DIR [trials=N].
"""

from pathlib import Path

import yaml

from runner.cli.arguments import parse_arguments
from runner.config.compose import CommandLine
from runner.errors import InputError, require
from runner.sweeps import launchers
from runner.sweeps.search.planning import SearchOptions, plan_search, take_space


class Arguments(SearchOptions):
    space: Path | None = None


def main(words: list[str]) -> int:
    own = [word for word in words if word.partition("=")[0] in Arguments.model_fields]
    arguments = parse_arguments("search", Arguments, own)
    require("optuna", "search", "A search")
    launchers.check_installed(words)
    from runner.sweeps.search import search  # only now: it imports Optuna

    line = CommandLine(["--multirun", *(word for word in words if word not in own)])
    space = _read_space(arguments.space) | take_space(line)
    return 0 if line.show() else search.start(*plan_search(line, arguments, space))


def _read_space(path: Path | None) -> dict[str, str]:
    try:
        values = yaml.safe_load(path.expanduser().read_text()) if path else {}
    except (OSError, ValueError, yaml.YAMLError) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise InputError(f"space={path} cannot be read ({cause}). Name a YAML file.") from None
    if not isinstance(values, dict) or not all(isinstance(v, str) for v in values.values()):
        raise InputError(
            f"space={path} is no space. Give each key a line, as in `learner.gamma: 0.95,0.99`."
        )
    return {str(key): text for key, text in values.items()}
