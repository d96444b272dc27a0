"""A run's closing words."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner.runs.record import Result

# The figures of a policy, with their labels and formats.
FIGURES = {
    "score": ("score", ".3f"),
    "return_mean": ("return", ".5g"),
    "expert_distance": ("expert distance", ".3f"),
    "episode_length": ("episode length", ".0f"),
    "terminated_share": ("terminated", ".0%"),
    "success_rate": ("success rate", ".0%"),
}


_MERITS = {
    "success": "succeeded most often, by the environment's own flags",
    "closest": "came closest to the demonstrations",
    "return": "had the highest return",
}


def interval_text(interval: tuple[float, float], form: str) -> str:
    return f"95% interval {interval[0]:{form}} to {interval[1]:{form}}"


def direction(figure: str) -> int:
    """1 if more of it is better, and −1 if less is."""
    return -1 if figure == "expert_distance" else 1


def headline(figures: Mapping[str, Any], prefix: str = "") -> str:
    """The score, or what stands in for it, from a result or from a row of metrics."""
    known = {name: figures.get(prefix + name) for name in FIGURES}
    for names in (["score"], ["success_rate", "expert_distance"], ["return_mean"]):
        if found := [(*FIGURES[name], known[name]) for name in names if known[name] is not None]:
            return ", ".join(f"{label} {value:{form}}" for label, form, value in found)
    return ""


def resume_command(folder: Path) -> str:
    return f"python -m runner {shlex.quote(f'resume={folder}')}"


def verdict_table(result: Result) -> list[list[str]]:
    """A result's policy beside its cloned start, the expert and chance. A header is first."""
    columns: dict[str, Mapping[str, Any]] = {
        "policy": vars(result),
        "cloned start": result.cloned_start or {},
        "start": result.start or {},
        "expert": result.experts(),
        "random": {"return_mean": result.random_return},
    }
    names = [name for name in FIGURES if getattr(result, name) is not None]
    columns = {k: v for k, v in columns.items() if any(v.get(name) is not None for name in names)}
    table = [["", *columns]] if names else []
    for name in names:
        label, form = FIGURES[name]
        figures = (column.get(name) for column in columns.values())
        table.append([label, *("" if value is None else format(value, form) for value in figures)])
    return table


def summary(result: Result, folder: Path) -> str:
    if result.status == "interrupted":
        return f"Interrupted at step {result.steps:,}. To go on:\n  {resume_command(folder)}"
    if result.status == "failed":
        return f"Failed at step {result.steps:,}. The run folder is {folder}"
    lines = [f"Finished {result.steps:,} steps in {result.train_seconds:.1f} s on {result.device}."]
    if result.cloning:
        lines.append("Cloning was on: the policy was trained on the expert's actions.")
    if result.uses_task_reward:
        lines.append("The policy was trained on the environment's reward.")
    if result.expert_queries:
        lines.append(f"The expert was asked for {result.expert_queries:,} actions.")
    if result.env_steps is not None:
        lines.append(
            f"In all, the environment took {result.env_steps:,} steps and "
            f"{result.env_resets:,} resets."
        )
    if merit := _MERITS.get(result.selected_by or ("closest" if result.selection_steps else "")):
        lines.append(
            f"The saved policy is that of step {result.policy_step:,}, which {merit}. "
            f"Choosing it took {result.selection_steps:,} further steps."
        )
    if result.eval_episodes == 0:
        lines.append("It was not evaluated.")
    for label, *cells in verdict_table(result):
        lines.append(f"  {label:<16}{''.join(f'{cell:>14}' for cell in cells)}".rstrip())
    if result.success_interval:
        lines.append(f"The success rate has a {interval_text(result.success_interval, '.0%')}.")
    if result.score is None and result.return_mean is not None:
        lines.append(
            "The score is unknown: it needs an expert's return that beats a random one, from "
            "episodes with the same step limit."
        )
    return "\n".join(
        [*lines, *result.advice, f"The policy and the record of the run are in {folder}"]
    )
