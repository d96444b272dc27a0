"""A run's progress: a bar, and a line for every evaluation."""

import time
from collections.abc import Mapping
from datetime import timedelta

from runner.system.progress import Bar, Progress

_FIGURES = {
    "eval/return_mean": "return {:.1f}",
    "eval/score": "score {:.2f}",
    "time/steps_per_second": "{:,.0f} steps/s",
}


class RunProgress(Progress):
    def __init__(self, first_step: int, total_steps: int, bar: bool) -> None:
        super().__init__(bar)
        self._first_step, self._total, self._began = first_step, total_steps, time.monotonic()

    def show_row(self, row: Mapping[str, float]) -> None:
        step, total = int(row["step"]), self._total
        parts = [f"step {step:,} of {total:,}"]
        parts += [form.format(row[key]) for key, form in _FIGURES.items() if key in row]
        if self._first_step < step < total:
            left = (time.monotonic() - self._began) * (total - step) / (step - self._first_step)
            parts.append(f"{timedelta(seconds=round(left))} left")
        self.show({"": Bar(step, total, parts[0])}, " | ".join(parts), "eval/return_mean" in row)
