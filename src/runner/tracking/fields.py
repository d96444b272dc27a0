"""A run's settings, provenance and result as MLflow params, tags and metrics."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from runner.config.schema import MAY_CHANGE, flatten, within
from runner.runs.folder import as_plain
from runner.runs.metrics import Row
from runner.runs.record import Result, RunInfo
from runner.runs.summary import FIGURES
from runner.tracking.uri import redact

RESULT_PREFIX = "result."
NOTES_TAG = "mlflow.note.content"

_MAX_NAME, _MAX_VALUE = 240, 5000


class Names(dict[str, str]):
    """Our names' counterparts in MLflow. One that would repeat an earlier one gets a hash."""

    def __missing__(self, name: str) -> str:
        legal = _legal(name)
        if legal in self.values():
            legal += f"-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        return self.setdefault(name, legal)


def _legal(name: str) -> str:
    """MLflow refuses most punctuation, and names that read as a path to somewhere else."""
    parts = re.sub(r"[^\w\-. /]", "_", name)[:_MAX_NAME].split("/")
    return "/".join(re.sub(r"^\.+|^$", "_", part) for part in parts)


def as_fields(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Nested values under dotted names, written as on the command line."""
    flat, names = flatten(values, prefix), Names()
    legal_first = sorted(flat, key=lambda name: _legal(name) != name)
    return {names[name]: _as_text(flat[name]) for name in legal_first}


def setting_tags(params: Mapping[str, str]) -> dict[str, str]:
    """A param cannot change, so the settings that a resume may change are tags as well."""
    return {f"config.{name}": text for name, text in params.items() if within(name, MAY_CHANGE)}


def user_tags(settings: Mapping[str, Any]) -> dict[str, str]:
    """The user's tags under their own keys, and the notes as the run's description."""
    tags, notes = settings.get("tags"), settings.get("notes")
    found = as_fields(tags) if tags and isinstance(tags, Mapping) else {}
    return found | ({NOTES_TAG: _as_text(notes)} if notes else {})


def provenance_tags(info: RunInfo) -> dict[str, str]:
    tags = as_fields(
        {k: v for k, v in as_plain(info).items() if k not in ("name", "format_version")}
    )
    if tags.get("git.commit", "null") != "null":
        tags["mlflow.source.git.commit"] = tags["git.commit"]
    return tags


def result_tags(result: Result) -> dict[str, str]:
    left_out = ("mlflow_run_id", "format_version")
    values = {k: v for k, v in asdict(result).items() if v is not None and k not in left_out}
    return as_fields(values, RESULT_PREFIX)


def result_metrics(result: Result) -> dict[str, float]:
    """Of the saved policy. The last point of `eval/...` is that of the last policy instead."""
    values = {
        f"result/{name}": getattr(result, name) for name in (*FIGURES, "policy_step", "env_steps")
    }
    for start in ("cloned_start", "start"):
        values |= {
            f"{start}/{name}": value for name, value in (getattr(result, start) or {}).items()
        }
    return {name: float(value) for name, value in values.items() if value is not None}


def expert_metrics(row: Row, info: RunInfo) -> dict[str, Any]:
    """The expert's value of each figure in `row`, from run.json: a level beside each curve."""
    return {f"expert/{name}": own for name, own in info.experts().items() if f"eval/{name}" in row}


def _as_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
    return redact(text)[:_MAX_VALUE]
