"""A SQLite store whose folder was renamed or moved. It and our runs hold absolute paths."""

import logging
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from runner.config.paths import moved
from runner.tracking.uri import redact, resolve_uri, sqlite_file

log = logging.getLogger(__name__)

_ARTIFACTS = "mlartifacts"


def artifacts_of(database: Path) -> Path:
    return database.parent / _ARTIFACTS


def follow_store(uri: str, folder: Path) -> str:
    """The store that the run or sweep in `folder` knew as `uri`. A lost one is not made again."""
    database = sqlite_file(uri)
    if database is None or not database.is_absolute() or database.parent.exists():
        return uri
    if found := moved(database, folder):
        return uri.replace(str(database), str(found))
    log.warning(
        f"The folder of the MLflow store {database} is gone, so the default store takes its "
        "place. To choose another, set tracking.uri."
    )
    return redact(resolve_uri(None))


def follow_database(database: Path) -> None:
    """Point its experiments and runs at the artifacts that came along with the database.

    MLflow has no call that changes an artifact location, so this writes to its tables.
    """
    here = artifacts_of(database)
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        sql = connection.execute
        if not sql("SELECT 1 FROM sqlite_master WHERE name = 'runs'").fetchall():
            return  # MLflow has yet to make its tables
        query = "SELECT experiment_id, artifact_location FROM experiments WHERE artifact_location"
        for experiment, location in sql(f"{query} GLOB 'file:*/{_ARTIFACTS}'").fetchall():
            there = Path(url2pathname(urlsplit(location).path))
            if there.resolve() == here.resolve():
                continue
            rows = sql("SELECT run_uuid FROM runs WHERE experiment_id = ?", [experiment])
            runs = [run for (run,) in rows]
            if there.parent.exists() and not any((here / run).exists() for run in runs):
                continue  # a place of the user's own, or the database moved alone
            sql(
                "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                [here.as_uri(), experiment],
            )
            for run in runs:
                if (here / run).exists() or not (there / run).exists():
                    place = (here / run / "artifacts").as_uri()
                    sql("UPDATE runs SET artifact_uri = ? WHERE run_uuid = ?", [place, run])
