"""A sweep's closing words: every job's status and score, and what to do next."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from runner.runs.summary import resume_command
from runner.sweeps.outcomes import Outcome
from runner.sweeps.plan import SweepFolder


def print_summary(sweep: SweepFolder, outcomes: Sequence[Outcome], reported: bool) -> None:
    table = Table("job", "settings", "status", box=box.SIMPLE_HEAD, show_edge=False)
    for heading in ("steps", "return", "score", "train s"):
        table.add_column(heading, justify="right")
    for column in table.columns:
        column.overflow = "fold"
    for outcome in outcomes:
        table.add_row(outcome.job.folder, outcome.job.name, outcome.status, *_figures(outcome))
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


def _figures(outcome: Outcome) -> list[str]:
    result = outcome.result
    if result is None:
        return []
    figures = (
        (result.steps, ","),
        (result.return_mean, ".1f"),
        (result.score, ".3f"),
        (result.train_seconds, ".1f"),
    )
    return ["" if value is None else format(value, form) for value, form in figures]
