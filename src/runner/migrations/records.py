"""run.json and result.json of format 1 lack some fields, which follow from the other files."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from runner.config.schema import flatten


def upgraded_result(values: dict[str, Any], settings: Callable[[], Any]) -> dict[str, Any]:
    if "cloning" in values:
        return values
    saved = values.get("steps") if values.get("weights_sha256") else None
    return values | {"cloning": _clones(flatten(settings())), "policy_step": saved}


def upgraded_info(info: Any, settings: Mapping[str, Any], result: Any) -> Any:
    """A RunInfo, completed from the flat settings and from the Result, if there is one."""
    unit = "gradient" if settings.get("algo.name") == "bc" else "environment"
    known = {"step_unit": unit, "cloning": _clones(settings), **(result.scale() if result else {})}
    return replace(info, **{name: known[name] for name in known if getattr(info, name) is None})


def _clones(settings: Mapping[str, Any]) -> bool:
    return settings.get("algo.name") == "bc" or bool(settings.get("algo.bc_weight"))
