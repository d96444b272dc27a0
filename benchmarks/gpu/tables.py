"""A report's file as the manual shows it: python -m gpu.tables FILE, from benchmarks/."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from gpu.findings import Finding, read

_MISSING = "not measured"
_SPEEDS = {"SB3": "Stock SB3, GPU", "eager": "GPU, eager", "graphs": "GPU, graphs", "CPU": "CPU"}
_MODES = {mode: f"`{mode}`" for mode in ("strict", "seeded", "fast")}


def failures(findings: Sequence[Finding]) -> list[Finding]:
    return [each for each in findings if "error" in each]


def tables(findings: Sequence[Finding]) -> str:
    def of(part: str) -> list[Finding]:
        return [each for each in findings if each["part"] == part and "error" not in each]

    (machine,) = of("machine")
    hardware, versions = machine["hardware"], machine["versions"]
    tests = Counter(each.get("outcome") for each in findings if each["part"] == "tests")
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in sorted(tests.items()))
    failed = "; ".join(f"{each['part']}, {each['name']}" for each in failures(findings))
    columns = "Command", "Score", "Cloned start", "Steps a second", "Seconds in all"
    parts = [
        f"GPU: {hardware['gpu'] or 'none'}. Processor: {hardware['cpu']}, {hardware['cores']} "
        f"cores. Python {versions['python']}, torch {versions['torch']}.",
        _table(columns, [_headline(each) for each in of("headline")]),
        _grid("Steps a second", _SPEEDS, of("speed")),
        _grid("Steps a second, and whether two runs end alike", _MODES, of("determinism")),
        f"Tests: {outcomes or _MISSING}. `doctor` passed {len(of('doctor'))} pairs of algorithm "
        f"and learner. Failures: {failed or 'none'}.",
    ]
    return "\n\n".join(parts)


def _headline(finding: Finding) -> list[str]:
    result = finding["result"]
    values = result["score"], result["cloned_start"].get("score")
    scores = ("none" if value is None else f"{value:.2f}" for value in values)
    speed = result["steps"] / result["train_seconds"]
    return [f"`{finding['name']}`", *scores, f"{speed:,.0f}", f"{finding['seconds']:.0f}"]


def _grid(corner: str, columns: dict[str, str], findings: Sequence[Finding]) -> str:
    rows: dict[str, dict[str, str]] = {}
    for each in findings:
        alike = {None: "", True: ", yes", False: ", no"}[each.get("repeats")]
        cell = f"{each['steps_per_second']:,.0f}{alike}"
        rows.setdefault(each["work"], {})[each["column"]] = cell
    cells = [[work, *(row.get(key, _MISSING) for key in columns)] for work, row in rows.items()]
    return _table([corner, *columns.values()], cells)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    lines = [header, rule, *(rows or [[_MISSING] * len(header)])]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    print(tables(read(Path(sys.argv[1]))))
