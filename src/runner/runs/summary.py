"""A run's closing words."""

import shlex
from pathlib import Path

from runner.runs.folder import Result


def resume_command(folder: Path) -> str:
    return f"python -m runner {shlex.quote(f'resume={folder}')}"


def summary(result: Result, folder: Path) -> str:
    if result.status == "interrupted":
        return f"Interrupted at step {result.steps:,}. To go on:\n  {resume_command(folder)}"
    if result.status == "failed":
        return f"Failed at step {result.steps:,}. The run folder is {folder}"
    rows = [
        ("random return", result.random_return, ".1f"),
        ("expert return", result.expert_return, ".1f"),
        ("learner return", result.return_mean, ".1f"),
        ("score", result.score, ".3f"),
    ]
    return "\n".join(
        [
            f"Finished {result.steps:,} steps in {result.train_seconds:.1f} s on {result.device}.",
            *(
                f"  {name:<15}{'unknown' if value is None else format(value, form):>10}"
                for name, value, form in rows
            ),
            f"The policy and the record of the run are in {folder}",
        ]
    )
