"""A sweep's closing words: every job's status and figures, and what to do next."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from runner.runs.record import EXPERT_FIGURES
from runner.runs.summary import FIGURES, resume_command
from runner.sweeps.outcomes import Outcome
from runner.sweeps.plan import SweepFolder

# The heading and the format of each field of result.json that has a column, if a job has it.
_COLUMNS = {
    "steps": ("steps", ","),
    **{name: FIGURES[name] for name in ("return_mean", *FIGURES)},
    "policy_step": ("saved step", ","),
    "env_steps": ("all steps", ","),
    "train_seconds": ("train s", ".1f"),
}


def _table(outcomes: Sequence[Outcome]) -> Table:
    results = [vars(outcome.result) if outcome.result else {} for outcome in outcomes]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True, pad_edge=False)
    for heading in ("job", "settings", "status", "cloning"):
        table.add_column(heading, overflow="fold")
    names = [name for name in _COLUMNS if any(each.get(name) is not None for each in results)]
    for name in names:
        heading = _COLUMNS[name][0].replace(" ", "\n")
        table.add_column(heading, overflow="fold", justify="right")
    for outcome, result in zip(outcomes, results, strict=True):
        cloning = {True: "on", False: "off", None: ""}[result.get("cloning")]
        cells = (_span(name, [result.get(name)]) for name in names)
        table.add_row(outcome.job.folder, outcome.job.name, outcome.status, cloning, *cells)
    fields = {name: EXPERT_FIGURES.get(name, "") for name in names}
    expert = [_span(name, [each.get(field) for each in results]) for name, field in fields.items()]
    if any(expert):
        table.add_row("", "expert", "", "", *expert)
    return table


def _span(name: str, values: Sequence[float | None]) -> str:
    """A value, or the lowest and the highest of several."""
    known = sorted(value for value in values if value is not None)
    ends = (format(value, _COLUMNS[name][1]) for value in known[:1] + known[-1:])
    return " to ".join(dict.fromkeys(ends))


def print_table(outcomes: Sequence[Outcome]) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 10_000  # a log keeps a job on one line
    console.print(_table(outcomes))


def print_summary(sweep: SweepFolder, outcomes: Sequence[Outcome], reported: bool) -> None:
    print_table(outcomes)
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
