"""From what a user asks of a search to its record and its first job."""

from collections.abc import Mapping
from typing import Annotated, Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from pydantic import Field

from runner.config.compose import CommandLine
from runner.config.schema import Section
from runner.errors import InputError
from runner.sweeps.plan import Plan
from runner.sweeps.planning import plan_of
from runner.sweeps.search.folder import Objective, Search, SearchFolder
from runner.system.files import Output

_FRESH_SEEDS_FROM = 1000  # above the trials' seed


class SearchOptions(Section):
    trials: Annotated[int, Field(ge=1)]
    out: str = "best.yaml"
    overwrite: bool = False
    objective: Objective = "expert_distance"
    seeds: Annotated[int, Field(ge=2, le=1000)] = 5
    parallel: Annotated[int, Field(ge=1)] | None = None
    prune: bool = True
    keep: str = ""


def take_space(line: CommandLine) -> dict[str, str]:
    """Remove the keys with several values from the command line, and return them."""
    with line.explained():
        parsed = OverridesParser.create().parse_overrides(line.overrides)
    pairs = list(zip(line.overrides, parsed, strict=True))
    line.overrides = [word for word, override in pairs if not override.is_sweep_override()]
    return {o.key_or_group: word.partition("=")[2] for word, o in pairs if o.is_sweep_override()}


def plan_search(
    line: CommandLine,
    options: SearchOptions,
    given: dict[str, str],
    changes: Mapping[str, Any] = {},
    has_arrays: bool = False,
) -> tuple[SearchFolder, Search, Plan, str | None]:
    """`given` is the user's space, if any. Last comes the tracking URI with its secrets."""
    from runner.sweeps.search import files, space  # only now: they import Optuna

    out = Output(files.config_path(options.out), options.overwrite).path
    with line.explained():
        sweep, plan, uri = plan_of(line, "search", changes)
    if len(plan.jobs) > 1:
        raise InputError("A search starts from one set of settings. Leave out the sweep preset.")
    if given and options.keep:
        raise InputError("keep= is about the default space, and you gave your own. Leave it out.")

    config = sweep.config_of(plan.jobs[0])
    if options.objective in ("expert_distance", "score") and not (config.demos.path or has_arrays):
        raise InputError(
            f"objective={options.objective} needs demonstrations. Set demos.path, or choose "
            "objective=return or objective=success_rate."
        )
    keys = given or space.default_space(config, list(filter(None, options.keep.split(","))))
    space.check_space(keys, config)
    seed = config.seed or 0
    wanted = Search(
        **options.model_dump(include={"trials", "objective", "parallel", "prune"}),
        space=space.with_integers(keys, config),
        seed=seed,
        check_seeds=[(seed + _FRESH_SEEDS_FROM + n) % 2**32 for n in range(options.seeds)],
        out=str(out),
        replaces=files.sha256(out),
    )
    return SearchFolder(sweep.path), wanted, plan, uri
