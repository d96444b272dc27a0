import shutil
import subprocess
import sys

import pytest

from runner.tracking.store import Store
from servers import kill_tree, mlflow_server


@pytest.fixture(autouse=True)
def _own_folder_and_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "mlflow.db"
    Store(f"sqlite:///{path}")
    return path


@pytest.fixture
def uri(tmp_path, empty_database):
    """An empty SQLite store, copied to save the seconds that its migrations take."""
    folder = tmp_path / "a store #1"
    folder.mkdir()
    return f"sqlite:///{shutil.copy(empty_database, folder)}"


@pytest.fixture
def client(uri):
    return Store(uri).client


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with mlflow_server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def python():
    """Starts interpreters, each the leader of a process group, and kills those that are left."""
    started = []

    def start(*words):
        process = subprocess.Popen(
            [sys.executable, *map(str, words)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=0,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        kill_tree(process)
        process.stdout.close()
