"""Check in about a minute that a device trains correctly, and compare its speed with the CPU's.

Usage: python -m runner doctor [device=auto|cuda|cuda:N|cpu|simulated] [json=true]
                               [algo=NAME] [learner=NAME]

The exit status is 1 if a check fails. json=true prints all that a bug report needs.
"""

import json
from dataclasses import asdict

from pydantic import Field
from rich import box
from rich.console import Console
from rich.table import Column, Table

from runner.api.services import doctor
from runner.cli.arguments import parse_arguments
from runner.config.schema import Section

_SHOWN = {"ok": "ok", "failed": "FAILED", "skipped": "-"}


class Arguments(Section):
    device: str = "auto"
    algo: str | None = None
    learner: str | None = None
    as_json: bool = Field(False, alias="json")


def main(words: list[str]) -> int:
    arguments = parse_arguments("doctor", Arguments, words)
    diagnosis = doctor(arguments.device, arguments.algo, arguments.learner)
    if arguments.as_json:
        print(json.dumps(asdict(diagnosis), indent=2))
        return 0 if diagnosis.ok else 1

    examined = [finding for finding in diagnosis.findings if not finding.refusal]
    devices = dict.fromkeys(name for finding in examined for name in finding.steps_per_second)
    speeds = [Column(f"{name} steps/s", justify="right") for name in devices]
    table = Table("algo", "learner", *examined[0].checks, *speeds, box=box.SIMPLE_HEAD)
    for finding in examined:
        found = finding.steps_per_second
        cells = [f"{found[name]:,.0f}" if name in found else "-" for name in devices]
        table.add_row(
            finding.algo, finding.learner, *map(_SHOWN.get, finding.checks.values()), *cells
        )
    Console(markup=False, highlight=False, width=200).print(table)
    for finding in diagnosis.findings:
        notes = {"was not checked": finding.refusal} if finding.refusal else {}
        for what, text in (notes | {f"failed {k}": v for k, v in finding.errors.items()}).items():
            print(f"algo={finding.algo} learner={finding.learner} {what}: {text}")
    print(diagnosis.advice)
    return 0 if diagnosis.ok else 1
