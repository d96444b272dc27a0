"""A run's progress: a bar, and a line for every evaluation."""

import time
from collections.abc import Mapping
from datetime import timedelta

from runner.runs.record import Scale
from runner.runs.summary import FIGURES
from runner.system.progress import Bar, Progress


class RunProgress:
    def __init__(self, display: Progress, first_step: int, total_steps: int, scale: Scale) -> None:
        self._display = display
        self._first_step, self._total, self._began = first_step, total_steps, time.monotonic()
        self._expert = scale.experts()

    def show_row(self, row: Mapping[str, float]) -> None:
        step, total = int(row["step"]), self._total
        parts = [f"step {step:,} of {total:,}"]
        for name, (label, form) in FIGURES.items():
            if (value := row.get(f"eval/{name}")) is not None:
                own = self._expert.get(name)
                beside = "" if own is None else f" (expert {own:{form}})"
                parts.append(f"{label} {value:{form}}{beside}")
        if "time/steps_per_second" in row:
            parts.append(f"{row['time/steps_per_second']:,.0f} steps/s")
        if self._first_step < step < total:
            left = (time.monotonic() - self._began) * (total - step) / (step - self._first_step)
            parts.append(f"{timedelta(seconds=round(left))} left")
        always = "eval/episode_length" in row or step >= total
        self._display.show({"": Bar(step, total, parts[0])}, " | ".join(parts), always)
