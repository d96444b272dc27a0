"""A single run's curves, one panel a figure."""

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from runner.reports.plots import image_of, plot_style
from runner.reports.run_details import Panel, RunDetails

_COLUMNS = 3
_COLOURS = {"": "tab:blue", "learner": "tab:blue", "expert": "0.4"}


def draw_run(run: RunDetails) -> bytes:
    """As SVG."""
    with plot_style("svg"):
        rows = -(-len(run.panels) // _COLUMNS)
        figure = Figure(figsize=(10, 0.5 + 2.3 * rows), layout="constrained")
        legend: dict[str, Artist] = {}
        first = None
        for number, panel in enumerate(run.panels, 1):
            axes = figure.add_subplot(rows, _COLUMNS, number, sharex=first)
            first = first or axes
            _draw_panel(axes, panel)
            axes.set_xlabel(f"{run.record.info.step_unit} steps")
            if len(panel.curves) > 1:
                axes.legend()
            else:
                handles, labels = axes.get_legend_handles_labels()
                legend |= dict(zip(labels, handles, strict=True))
        figure.legend(handles=legend.values(), loc="outside lower center", ncols=4)
        return image_of(figure, "svg")


def _draw_panel(axes: Axes, panel: Panel) -> None:
    for label, points in panel.curves.items():
        steps, values = [step for step, _ in points], [value for _, value in points]
        marker = "." if len(points) < 30 else ""
        axes.plot(steps, values, marker=marker, color=_COLOURS[label], label=label or "in training")
    if panel.expert is not None:
        axes.axhline(panel.expert, color="0.2", linestyle="--", linewidth=1, label="expert")
    for label, level in (("cloned start", panel.cloned_start), ("start", panel.start)):
        if level is not None:
            axes.axhline(level, color="tab:orange", linestyle=":", label=label)
    if panel.saved:
        axes.plot(*panel.saved, "*", color="tab:red", markersize=11, label="saved policy")
    axes.set_title(panel.title, fontsize="medium")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
