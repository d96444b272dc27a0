"""The parent run under which a sweep's runs are nested."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from runner.runs.record import Status
from runner.tracking.link import LINK_FILE, Link, link_lock
from runner.tracking.notice import explain, trouble_notice
from runner.tracking.store import Store, with_store

log = logging.getLogger(__name__)

Files = Sequence[Path]


def open_parent(folder: Path, uri: str, experiment: str, name: str) -> str | None:
    """Make or reopen the parent run of the sweep in `folder`, and return its id.

    A store that fails costs a warning and gives None. The first job that reaches the store
    then makes the parent.
    """
    if not (folder / LINK_FILE).exists():
        Link(experiment=experiment, name=name).write(folder)

    def reopen(store: Store) -> str:
        run_id = update_parent(store, folder, experiment)
        store.client.update_run(run_id, status="RUNNING")
        return run_id

    return _or_warn(folder, uri, reopen)


def close_parent(folder: Path, uri: str, experiment: str, end: Status, files: Files) -> str | None:
    """Attach `files` to the parent run, end it and return its id; or warn and return None."""
    return _or_warn(folder, uri, lambda store: update_parent(store, folder, experiment, end, files))


def update_parent(
    store: Store, folder: Path, experiment: str, end: Status | None = None, files: Files = ()
) -> str:
    """The id of the parent run, which is made if need be, given `files`, and ended as `end`."""
    with link_lock(folder):
        run = store.open_run(folder, experiment, Link.read(folder).name or f"sweep {folder.name}")
    store.attach(run.info.run_id, files)
    if end:
        store.end_run(run.info.run_id, end)
    return str(run.info.run_id)


def parent_of(store: Store, sweep: Mapping[str, Any], experiment: str) -> str | None:
    """The parent in `store` of a run whose run.json has this `sweep`, made if it is missing."""
    if store.find_run(sweep.get("parent_run_id")):
        return str(sweep["parent_run_id"])
    if sweep.get("path") and Path(sweep["path"]).is_dir():
        return update_parent(store, Path(sweep["path"]), experiment)
    return None


def _or_warn(folder: Path, uri: str, work: Callable[[Store], str]) -> str | None:
    try:
        return with_store(uri, work)
    except Exception as error:  # stores, drivers and plugins share no error class
        log.warning(trouble_notice(uri, explain(error), folder))
        return None
