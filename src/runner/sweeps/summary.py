"""A sweep's closing words: every job's status and score, and what to do next."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table

from runner.runs.summary import resume_command
from runner.sweeps.outcomes import Outcome
from runner.sweeps.plan import SweepFolder

# The heading of each figure, with its field in result.json and its format.
_FIGURES = {
    "steps": ("steps", ","),
    "return": ("return_mean", ".1f"),
    "score": ("score", ".3f"),
    "train s": ("train_seconds", ".1f"),
}


def print_summary(sweep: SweepFolder, outcomes: Sequence[Outcome], reported: bool) -> None:
    words = [Column(heading, overflow="fold") for heading in ("job", "settings", "status")]
    numbers = [Column(heading, overflow="fold", justify="right") for heading in _FIGURES]
    table = Table(*words, *numbers, box=box.SIMPLE_HEAD, show_edge=False)
    for outcome in outcomes:
        figures = [(getattr(outcome.result, key, None), form) for key, form in _FIGURES.values()]
        cells = ["" if value is None else format(value, form) for value, form in figures]
        table.add_row(outcome.job.folder, outcome.job.name, outcome.status, *cells)
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 10_000  # a log keeps a job on one line
    console.print(table)

    failures = defaultdict(list)
    for outcome in outcomes:
        if outcome.error:
            failures[outcome.error].append(outcome.job)
    for error, jobs in failures.items():
        which = f"Job{'s' * (len(jobs) > 1)} {', '.join(job.folder for job in jobs)}"
        print(f"{which} failed: {error}\n  See {sweep.of(jobs[0]).log_file}")
    counts = Counter(outcome.status for outcome in outcomes)
    print(f"{', '.join(f'{n} {status}' for status, n in counts.items())}, in {sweep.path}")
    if reported:
        print(f"Report: {sweep.report_file}")
    if set(counts) != {"finished"}:
        print(f"To go on with the jobs that have not finished:\n  {resume_command(sweep.path)}")
