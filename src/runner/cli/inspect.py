"""Show what a demonstration file holds, and whether it fits an environment.

Usage: python -m runner inspect demos.path=PATH [env=NAME | env=custom env.id=ID] [json=true]

It takes the settings of a training command, and Hydra's flags such as --config-dir.
"""

import json
import sys
from contextlib import closing, redirect_stdout
from dataclasses import replace
from typing import Any

from rich.console import Console
from rich.table import Table

from runner.config.compose import CommandLine
from runner.config.registry import parse
from runner.config.schema import RunConfig, within
from runner.demos.blocks import listing
from runner.demos.summary import summarise
from runner.envs.factory import EnvFactory
from runner.envs.instances import Instances
from runner.envs.probe import take_probe
from runner.envs.task import Task
from runner.errors import InputError


def main(words: list[str]) -> int:
    as_json = _wants_json(words)
    line = CommandLine([word for word in words if _key(word) != "json"])
    if line.show():
        return 0
    with redirect_stdout(sys.stderr):  # an environment may print
        config = parse(line.settings(line.compose()))
        if config.demos.path is None:
            raise InputError("There is nothing to inspect. Set demos.path to a file or a folder.")
        # The default environment says nothing about a file that the user brings.
        given = line.loader.given
        check_env = "demos.path" not in given or any(within(key, ["env"]) for key in given)
        task = _probed(config) if check_env else None
        need_actions = "actions" in (config.algo.needs() or {"actions"})
        summary = summarise(config.demos, task, config.seed or 0, need_actions=need_actions)

    if as_json:
        print(json.dumps(summary, allow_nan=False))
    else:
        _show(summary)
    if summary["problem"] is not None:
        raise InputError(summary["problem"])
    return 0


def _probed(config: RunConfig) -> Task:
    """With the random steps that training would take, so that both read the file alike."""
    with closing(Instances(EnvFactory(config.env))) as instances:
        with instances.pool(1) as pool:
            task: Task = pool.ask("describe")
            task.check_steady()
        return replace(task, probe=take_probe(instances, task, config.seed or 0))


def _key(word: str) -> str:
    return word.partition("=")[0].lstrip("+~")


def _wants_json(words: list[str]) -> bool:
    values = [word.partition("=")[2].lower() for word in words if _key(word) == "json"]
    if values and values[-1] not in ("true", "false"):
        raise InputError(f"json={values[-1]} is not allowed. Write json=true or json=false.")
    return values[-1:] == ["true"]


def _show(summary: dict[str, Any]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    lists = {"joined": ", ".join(summary["formats"]), "ignored": listing(summary["unused"])}
    for label, template in _facts(summary).items():
        console.print(f"{label:<13}{template.format(**summary, **lists)}", soft_wrap=True)

    table = Table("Field", "In the file", "Shape", "Type", "Min", "Max", box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for name, field in summary["fields"].items():
        source = " to ".join(dict.fromkeys([field["names"][0], field["names"][-1]]))
        extremes = f"{field['min']:.4g}", f"{field['max']:.4g}"
        table.add_row(name, source, str(tuple(field["shape"])), field["dtype"], *extremes)
    console.print("", table, "", sep="\n")

    for decision in summary["decisions"]:
        console.print(decision, soft_wrap=True)
    console.print()
    for warning in summary["warnings"]:
        console.print(f"Warning: {warning}", soft_wrap=True)
    if summary["fits"] is None:
        verdict = "Not checked against an environment: add env=NAME, or env=custom env.id=ID."
    else:
        verdict = f"{'Fits' if summary['fits'] else 'Does not fit'} {summary['env']}."
    console.print(verdict, soft_wrap=True)


def _facts(summary: dict[str, Any]) -> dict[str, str]:
    """Each line's label, and a template that the summary fills in."""
    facts = {
        "Path": "{path} ({joined}, {files} files)" if summary["files"] > 1 else "{path} ({joined})",
        "Episodes": "{episodes:,}",
        "Transitions": "{transitions:,}",
        "Length": "mean {length_mean:.1f}, from {length_min} to {length_max}",
        "Return": "mean {return_mean:.2f}, standard deviation {return_std:.2f}, "
        "from {return_min:.2f} to {return_max:.2f}",
    }
    if summary["fits"]:  # only the step limit tells a lone done flag's termination from truncation
        endings = [how for how in ("terminated", "truncated", "unfinished") if summary[how]]
        facts["Episodes"] += f" ({', '.join(f'{summary[how]:,} {how}' for how in endings)})"
    if summary["selected_transitions"] not in (None, summary["transitions"]):
        facts["Transitions"] += " ({selected_transitions:,} after subsampling)"
    if summary["return_mean"] is None:
        rewarded = "rewards" in summary["fields"]
        facts["Return"] = "unknown" if rewarded else "unknown: there are no rewards"
    if summary["success_rate"] is not None:
        facts["Success"] = "{success_rate:.0%} of the episodes"
    return facts | {"Not used": "{ignored}"} if summary["unused"] else facts
