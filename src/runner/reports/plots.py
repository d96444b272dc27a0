"""Learning curves: a row for each environment, against steps and against time."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from runner.errors import InputError
from runner.reports.comparison import LEADERS, Comparison, Environment
from runner.runs.summary import FIGURES

FORMATS = ("png", "svg", "pdf")

_STYLE = {
    "text.parse_math": False,  # a $ in a user's value is a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "gail-runner",
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.formatter.useoffset": False,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}
_MAKER = "A report of gail-runner"
_METADATA: dict[str, dict[str, Any]] = {  # with no date, so that a report repeats
    "png": {"Software": _MAKER},
    "svg": {"Creator": _MAKER, "Date": None},
    "pdf": {"Producer": _MAKER, "CreationDate": None},
}
_LEGEND_LETTERS = 105


def draw_curves(comparison: Comparison, environments: Sequence[Environment], kind: str) -> bytes:
    """The contents of an image file, of a `kind` in FORMATS."""
    with plot_style(kind):
        heights = [3.6 + 0.22 * _legend_shape(environment)[1] for environment in environments]
        figure = Figure(figsize=(10, sum(heights)), layout="constrained")
        rows = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        for row, environment in zip(rows, environments, strict=True):
            _draw_row(row, environment, colours(comparison, environment))
        return image_of(figure, kind)


def format_of(plot: Path) -> str:
    if (kind := Path(plot).suffix[1:].lower()) not in FORMATS:
        endings = " or ".join(f".{kind}" for kind in FORMATS)
        raise InputError(f"plot={plot} has the wrong ending. Name a file that ends in {endings}.")
    return kind


def is_plot(path: Path) -> bool:
    """Whether a report wrote this file."""
    return _MAKER.encode() in path.read_bytes()


@contextmanager
def plot_style(kind: str) -> Iterator[None]:
    with mpl.style.context(["default", _STYLE]), warnings.catch_warnings():
        if kind == "svg":  # Its text is drawn by the viewer, with the viewer's fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def image_of(figure: Figure, kind: str, dpi: int = 160) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format=kind, dpi=dpi, metadata=_METADATA[kind])
    return image.getvalue()


def colours(comparison: Comparison, environment: Environment) -> dict[str, str]:
    """While there are colours enough, a setting has the same one in every environment."""
    labels = comparison.labels
    if len(labels) > LEADERS:
        labels = [group.label for group in environment.leaders]
    return dict(zip(labels, map(str, mpl.colors.TABLEAU_COLORS.values()), strict=False))


def _draw_row(row: SubFigure, environment: Environment, colour_of: dict[str, str]) -> None:
    by_steps, by_time = row.subplots(1, 2, sharey=True)
    only_cloning = all(group.counts_gradient_steps for group in environment.leaders)
    legend: list[tuple[Artist, str]] = []
    for group in environment.leaders:
        colour, label, curve = colour_of[group.label], group.label, environment.curves[group.label]
        _draw_curve(by_time, "train_seconds", curve, colour)
        if not group.counts_gradient_steps or only_cloning:
            _draw_curve(by_steps, "step", curve, colour)
        elif final := group.finals.get(environment.figure):
            # Cloning takes no environment steps, so here it is a level for the others to reach.
            by_steps.axhline(final.value, color=colour, linestyle=":")
            label += " (dotted: final)"
        legend.append((Line2D([], [], color=colour), textwrap.fill(label, _LEGEND_LETTERS)))

    if experts := environment.expert_values(environment.figure):
        for axes in (by_steps, by_time):
            for level in {experts[0], experts[-1]}:
                line = axes.axhline(level, color="0.2", linestyle="--", linewidth=1)
        legend.append((line, "expert" if len(experts) == 1 else "expert (lowest, highest)"))

    by_steps.set_xlabel("gradient steps" if only_cloning else "all steps that shaped the policy")
    by_steps.set_ylabel(f"{FIGURES[environment.figure][0]} (IQM, 95% interval)")
    by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
    by_time.set_xlabel("training time (s)")
    row.suptitle(environment.name)
    handles, labels = zip(*legend, strict=True)
    row.legend(handles, labels, loc="outside lower center", ncols=_legend_shape(environment)[0])


def _draw_curve(axes: Axes, against: str, curve: list[dict[str, Any]], colour: str) -> None:
    x, values = ([point[name] for point in curve] for name in (against, "value"))
    axes.plot(x, values, color=colour, marker="o" if len(x) == 1 else "")
    lows = [point["value" if point["low"] is None else "low"] for point in curve]
    highs = [point["value" if point["high"] is None else "high"] for point in curve]
    if len(x) == 1:
        axes.vlines(x, lows, highs, color=colour)
    else:
        axes.fill_between(x, lows, highs, color=colour, alpha=0.18, linewidth=0)


def _legend_shape(environment: Environment) -> tuple[int, int]:
    """The legend's columns, and its lines of text."""
    widths = [len(group.label) + 16 * group.counts_gradient_steps for group in environment.leaders]
    columns = max(1, min(4, _LEGEND_LETTERS // (max(widths) + 8)))
    lines = 1 + sum(1 + width // _LEGEND_LETTERS for width in widths)
    return columns, -(-lines // columns)
