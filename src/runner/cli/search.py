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
from typing import Annotated

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from pydantic import Field

from runner.cli.arguments import parse_arguments
from runner.cli.sweep import plan_of
from runner.config.compose import CommandLine
from runner.config.schema import Section
from runner.errors import InputError, require
from runner.sweeps import launchers
from runner.sweeps.search.folder import Objective, Search, SearchFolder
from runner.system.files import Output

_FRESH_SEEDS_FROM = 1000  # above the trials' seed


class Arguments(Section):
    trials: Annotated[int, Field(ge=1)]
    out: str = "best.yaml"
    overwrite: bool = False
    objective: Objective = "expert_distance"
    seeds: Annotated[int, Field(ge=2, le=1000)] = 5
    parallel: Annotated[int, Field(ge=1)] | None = None
    prune: bool = True
    keep: str = ""
    space: Path | None = None


def main(words: list[str]) -> int:
    own = [word for word in words if word.partition("=")[0] in Arguments.model_fields]
    arguments = parse_arguments("search", Arguments, own)
    require("optuna", "search", "A search")
    launchers.check_installed(words)
    from runner.sweeps.search import files, search, space  # only now: they import Optuna

    out = Output(files.config_path(arguments.out), arguments.overwrite).path
    line = CommandLine(["--multirun", *(word for word in words if word not in own)])
    with line.explained():
        given = _read_space(arguments.space) | _take_space(line)
        if line.show():
            return 0
        sweep, plan, uri = plan_of(line, kind="search")
    if len(plan.jobs) > 1:
        raise InputError("A search starts from one set of settings. Leave out the sweep preset.")
    if given and arguments.keep:
        raise InputError("keep= is about the default space, and you gave your own. Leave it out.")

    config = sweep.config_of(plan.jobs[0])
    if arguments.objective in ("expert_distance", "score") and config.demos.path is None:
        raise InputError(
            f"objective={arguments.objective} needs demonstrations. Set demos.path, or choose "
            "objective=return or objective=success_rate."
        )
    keys = given or space.default_space(config, list(filter(None, arguments.keep.split(","))))
    space.check_space(keys, config)
    seed = config.seed or 0
    wanted = Search(
        **arguments.model_dump(include={"trials", "objective", "parallel", "prune"}),
        space=space.with_integers(keys, config),
        seed=seed,
        check_seeds=[(seed + _FRESH_SEEDS_FROM + n) % 2**32 for n in range(arguments.seeds)],
        out=str(out),
        replaces=files.sha256(out),
    )
    return search.start(SearchFolder(sweep.path), wanted, plan, uri)


def _take_space(line: CommandLine) -> dict[str, str]:
    """Remove the keys with several values from the command line, and return them."""
    parsed = OverridesParser.create().parse_overrides(line.overrides)
    pairs = list(zip(line.overrides, parsed, strict=True))
    line.overrides = [word for word, override in pairs if not override.is_sweep_override()]
    return {o.key_or_group: word.partition("=")[2] for word, o in pairs if o.is_sweep_override()}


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
