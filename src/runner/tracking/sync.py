"""Sending MLflow what it missed of a run, or of a sweep and its runs."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import filelock
from natsort import natsorted

from runner.errors import InputError, RunError
from runner.runs.folder import RunFolder
from runner.runs.record import Status
from runner.tracking.link import LINK_FILE, link_lock
from runner.tracking.mirror import Mirror
from runner.tracking.moves import follow_store
from runner.tracking.notice import explain
from runner.tracking.store import Store, T, with_store
from runner.tracking.sweep import update_parent
from runner.tracking.uri import redact, resolve_uri

_WORST_FIRST = (None, "interrupted", "failed", "finished")


def sync(path: Path, uri: str | None = None, experiment: str | None = None) -> Iterator[str]:
    """Yields a line for each MLflow run. `uri` and `experiment` override the saved ones."""
    path = path.expanduser().resolve()
    configs = [] if RunFolder(path).holds_run() else natsorted(path.glob("[!.]*/config.yaml"), str)
    statuses = []
    for folder in map(RunFolder.existing, [file.parent for file in configs] or [path]):
        saved = folder.read_as_stored().get("tracking") or {}
        target = resolve_uri(uri or follow_store(saved.get("uri") or "", folder.path))
        name = experiment or saved.get("experiment") or "Default"
        mirror, status = _or_fail(target, partial(_sync_run, folder=folder, experiment=name))
        statuses.append(status)
        yield _up_to_date(folder.path, target, mirror.run_id, status, mirror.points_sent)
    if configs and (path / LINK_FILE).exists():
        status = min(statuses, key=_WORST_FIRST.index)
        files = [*path.glob("*.html"), *path.glob("*.csv")]
        run_id = _or_fail(target, lambda store: update_parent(store, path, name, status, files))
        yield _up_to_date(path, target, run_id, status, 0)


def _up_to_date(path: Path, uri: str, run_id: str, status: Status | None, points: int) -> str:
    state = f"{status or 'still running'}, {points} new points"
    return f"{path}: MLflow run {run_id} at {redact(uri)} is up to date ({state})."


def _or_fail(uri: str, work: Callable[[Store], T]) -> T:
    try:
        return with_store(uri, work)
    except InputError:
        raise
    except Exception as error:  # stores, drivers and plugins share no error class
        raise RunError(
            f"MLflow at {redact(uri)} could not be updated ({explain(error)}). "
            "Run sync again when that is mended, or name another store with tracking.uri=."
        ) from None


def _sync_run(store: Store, folder: RunFolder, experiment: str) -> tuple[Mirror, Status | None]:
    try:  # the mirror of a run that has ended is itself about to end
        held = link_lock(folder.path).acquire(blocking=not _is_training(folder))
    except filelock.Timeout:
        raise InputError(
            f"{folder.path} is still training, and is sent to MLflow as it goes. "
            "Run sync once it has ended."
        ) from None
    with held:
        mirror = Mirror(store, folder, experiment)
        if not _is_training(folder):
            return mirror, mirror.end(folder.read_result())
        mirror.begin()
        mirror.send_metrics()
        return mirror, None


def _is_training(folder: RunFolder) -> bool:
    if folder.read_result():
        return False
    try:
        with folder.locked(wait=False):
            return False
    except InputError:
        return True
