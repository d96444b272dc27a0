import os
import signal
import socket
import urllib.request

import psutil
import pytest

from runner.cli import sync, ui
from runner.errors import InputError
from servers import free_port, wait_until_serving
from tracking.folders import is_gone, make_folder, result, wait_for


def test_a_port_in_use_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="in use"):
        ui.main([f"port={taken.getsockname()[1]}"])


def test_a_server_is_pointed_to_and_not_started_again(monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://me:hunter2@127.0.0.1:5000")
    assert ui.main([]) == 0
    assert capsys.readouterr().out.endswith("open http://127.0.0.1:5000\n")


@pytest.mark.slow
def test_the_default_store_is_served_on_loopback_with_its_artifacts(tmp_path, python, monkeypatch):
    folder = make_folder(tmp_path / "one")
    folder.write_result(result())
    sync.main([f"run={folder.path}"])
    monkeypatch.delenv("MLFLOW_DISABLE_TELEMETRY")
    port = free_port()
    process = python("-m", "runner", "ui", f"port={port}")
    assert wait_until_serving(process, f"http://127.0.0.1:{port}")
    query = f"run_uuid={folder.read_result().mlflow_run_id}&path=config.yaml"
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/get-artifact?{query}") as answer:
        assert answer.read() == folder.config_file.read_bytes()
    family = psutil.Process(process.pid).children(recursive=True)
    sockets = [s for member in family for s in member.net_connections() if s.status == "LISTEN"]
    assert {tuple(s.laddr) for s in sockets} == {("127.0.0.1", port)}
    assert {member.environ()["MLFLOW_DISABLE_TELEMETRY"] for member in family} == {"true"}
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=30)[0]
    assert process.returncode == 130
    wait_for(lambda: all(map(is_gone, family)))
