"""Sending MLflow what it missed of a run, or of a sweep and its runs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import filelock
from natsort import natsorted

from runner.errors import InputError, RunError
from runner.runs.folder import RunFolder, Status
from runner.tracking.link import LINK_FILE, link_lock
from runner.tracking.mirror import Mirror
from runner.tracking.store import Store, explain
from runner.tracking.sweep import end_parent
from runner.tracking.uri import redact, resolve_uri
from runner.tracking.watchdog import Watchdog

T = TypeVar("T")

_SILENCE_SECONDS = 15.0
_SWEEP_FILES = ("*.html", "*.csv")


@dataclass(frozen=True)
class Synced:
    """One MLflow run that is now up to date. `status` is None while it goes on."""

    path: Path
    uri: str
    run_id: str
    status: Status | None
    points_sent: int


def sync(path: Path, uri: str | None = None, experiment: str | None = None) -> Iterator[Synced]:
    """Sync a run folder, or a sweep folder. `uri` and `experiment` override the saved ones."""
    path = path.expanduser().resolve()
    watchdog = Watchdog(_SILENCE_SECONDS)
    open_store = cache(partial(Store, watchdog=watchdog))

    def send(target: str, work: Callable[[Store], T]) -> T:
        watchdog.reset()
        try:
            return watchdog.call(lambda: work(open_store(target)))
        except InputError:
            raise
        except Exception as error:  # stores, drivers and plugins share no error class
            raise RunError(
                f"MLflow at {redact(target)} could not be updated ({explain(error)}). "
                "Run sync again when that is mended, or name another store with tracking.uri=."
            ) from None

    jobs = [] if RunFolder(path).holds_run() else _jobs_of(path)
    statuses = set()
    for folder in jobs or [RunFolder.existing(path)]:
        saved = folder.read_as_stored().get("tracking") or {}
        target = resolve_uri(uri or saved.get("uri"))
        name = experiment or saved.get("experiment") or "Default"
        synced = send(target, partial(_sync_run, folder=folder, experiment=name))
        statuses.add(synced.status)
        yield synced
    if jobs and (path / LINK_FILE).exists():
        worst_first: tuple[Status | None, ...] = (None, "interrupted", "failed", "finished")
        status = next(status for status in worst_first if status in statuses)
        files = [file for pattern in _SWEEP_FILES for file in sorted(path.glob(pattern))]
        run_id = send(target, lambda store: end_parent(store, path, name, status, files))
        yield Synced(path, redact(target), run_id, status, 0)


def _jobs_of(path: Path) -> list[RunFolder]:
    files = natsorted(path.glob("*/config.yaml"), key=str)
    return [RunFolder.existing(f.parent) for f in files if not f.parent.name.startswith(".")]


def _sync_run(store: Store, folder: RunFolder, experiment: str) -> Synced:
    lock = link_lock(folder.path)
    training = folder.read_result() is None and _is_in_use(folder)
    try:  # the mirror of a run that has ended is itself about to end
        lock.acquire(timeout=0 if training else -1)
    except filelock.Timeout:
        raise InputError(
            f"{folder.path} is still training, and is sent to MLflow as it goes. "
            "Run sync once it has ended."
        ) from None
    try:
        mirror = Mirror(store, folder, experiment)
        result = folder.read_result()
        status: Status | None = None
        if result is None and _is_in_use(folder):
            mirror.begin()
            mirror.send_metrics()
        else:
            mirror.end(result)
            status = result.status if result else "interrupted"
    finally:
        lock.release()
    return Synced(folder.path, redact(store.uri), mirror.run_id, status, mirror.points_sent)


def _is_in_use(folder: RunFolder) -> bool:
    try:
        with folder.locked():
            return False
    except InputError:
        return True
