"""The parent run under which a sweep's runs are nested."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.runs.folder import Status
from runner.tracking.link import Link, link_lock
from runner.tracking.notice import trouble_notice
from runner.tracking.store import Store, explain
from runner.tracking.watchdog import Watchdog

log = logging.getLogger(__name__)


def open_parent(folder: Path, uri: str, experiment: str, name: str) -> str | None:
    """Make or reopen the parent run of the sweep in `folder`, and return its id.

    A store that fails costs a warning and gives None. The first job that reaches the store
    then makes the parent.
    """

    def work(watchdog: Watchdog) -> str:
        folder.mkdir(parents=True, exist_ok=True)
        with link_lock(folder):
            replace(Link.read(folder), experiment=experiment, name=name).write(folder)
        store = Store(uri, watchdog)
        run_id = _parent_id(store, folder, experiment)
        store.client.update_run(run_id, status="RUNNING")
        return run_id

    return _or_warn(work, folder, uri)


def close_parent(
    folder: Path, uri: str, experiment: str, status: Status, files: Sequence[Path] = ()
) -> str | None:
    """Attach `files` to the parent run, end it and return its id; or warn and return None."""
    return _or_warn(
        lambda watchdog: end_parent(Store(uri, watchdog), folder, experiment, status, files),
        folder,
        uri,
    )


def end_parent(
    store: Store, folder: Path, experiment: str, status: Status | None, files: Sequence[Path]
) -> str:
    """As `close_parent`, but failures are raised, and a `status` of None leaves the run open."""
    run_id = _parent_id(store, folder, experiment)
    store.attach(run_id, files)
    if status:
        store.end_run(run_id, status)
    return run_id


def parent_of(store: Store, sweep: Mapping[str, Any], experiment: str) -> str | None:
    """The parent in `store` of a run whose run.json has this `sweep`, made if it is missing."""
    if store.find_run(sweep.get("parent_run_id")):
        return str(sweep["parent_run_id"])
    if sweep.get("path") and Path(sweep["path"]).is_dir():
        return _parent_id(store, Path(sweep["path"]), experiment)
    return None


def _parent_id(store: Store, folder: Path, experiment: str) -> str:
    with link_lock(folder):
        name = Link.read(folder).name or f"sweep {folder.name}"
        return str(store.open_run(folder, experiment, name).info.run_id)


def _or_warn(work: Callable[[Watchdog], str], folder: Path, uri: str) -> str | None:
    watchdog = Watchdog()
    try:
        return watchdog.call(lambda: work(watchdog))
    except Exception as error:  # stores, drivers and plugins share no error class
        log.warning(trouble_notice(uri, explain(error), folder))
        return None
