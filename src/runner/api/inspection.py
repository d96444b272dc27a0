"""Looking at demonstrations before training on them."""

import sys
from contextlib import closing, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.api.request import Demos, EnvFunction, Place, Request, Settings
from runner.config.registry import parse
from runner.config.schema import RunConfig, within
from runner.demos.interpret.recording import Recording
from runner.demos.summary import summarise, summary_text
from runner.envs.factory import EnvFactory
from runner.envs.instances import Instances
from runner.envs.probe import take_probe
from runner.envs.task import Task
from runner.errors import InputError
from runner.system import notebook
from runner.system.files import Output


class Inspection:
    """Its attributes are the fields of `inspect json=true`. A notebook also draws the episodes."""

    def __init__(self, summary: dict[str, Any], recording: Recording) -> None:
        vars(self).update(summary)
        self._summary, self._recording = summary, recording

    def as_dict(self) -> dict[str, Any]:
        return dict(self._summary)

    def plot(self, out: Place, overwrite: bool = False) -> Path:
        """Draw the episodes into a .png, .svg or .pdf file."""
        from runner.reports.plots import format_of

        kind, output = format_of(Path(out)), Output(Path(out), overwrite)
        output.write(self._drawn(kind))
        return output.path

    def _drawn(self, kind: str) -> bytes:
        from runner.reports.demo_plot import draw_demonstrations

        return draw_demonstrations(self._recording, kind)

    def __repr__(self) -> str:
        return "\n".join(filter(None, [summary_text(self._summary), self._summary["problem"]]))

    def _repr_html_(self) -> str:
        return notebook.text(repr(self)) + notebook.image(self._drawn("png"), "png", "The episodes")


def inspect(
    demos: Demos | None,
    env: EnvFunction | str | None = None,
    settings: Settings | None = None,
    plot: Place | None = None,
    overwrite: bool = False,
    config_dir: Place | None = None,
) -> Inspection:
    """What the demonstrations hold, and whether they fit `env`, read as training would read them.

    If they do not fit, `fits` is False and `problem` says why. `plot` is a file to draw them into.
    """
    request = Request.of(env, demos, settings, config_dir)
    if plot:
        from runner.reports.plots import format_of

        format_of(Output(Path(plot), overwrite).path)
    with redirect_stdout(sys.stderr):  # an environment may print
        config = parse(request.compose()[1])
        if config.demos.path is None and request.arrays is None:
            raise InputError("There is nothing to inspect. Set demos.path to a file or a folder.")
        # The default environment says nothing about data that the user brings.
        given = request.line.loader.given | request.changes.keys()
        brought = "demos.path" in given or request.arrays is not None
        checked = not brought or any(within(key, ["env"]) for key in given)
        task = _probed(config, request.function) if checked else None
        need_actions = "actions" in (config.algo.needs() or {"actions"})
        found = summarise(config.demos, task, config.seed or 0, need_actions, request.arrays)
    inspection = Inspection(*found)
    if plot:
        inspection.plot(plot, overwrite)
    return inspection


def _probed(config: RunConfig, function: EnvFunction | None) -> Task:
    """With the random steps that training would take, so that both read the data alike."""
    with closing(Instances(EnvFactory(config.env, function))) as instances:
        with instances.pool(1) as pool:
            task: Task = pool.ask("describe")
            task.check_steady()
        return replace(task, probe=take_probe(instances, task, config.seed or 0))
