"""MLflow's web interface, served on this machine alone."""

import os
import signal
import socket
import subprocess
import sys
import time
from importlib.util import find_spec

from runner.errors import InputError, RunError
from runner.system.signals import GuestStopRequest, Stopped, blocked, stop_on
from runner.tracking.notice import explain
from runner.tracking.store import OFFLINE, Store
from runner.tracking.uri import address, is_server, resolve_uri, sqlite_file

HOST = "127.0.0.1"


def serve(port: int, given_uri: str | None) -> None:
    uri = resolve_uri(given_uri)
    if is_server(uri):
        print(f"Runs go to an MLflow server, which has its own interface: open {address(uri)}")
        return
    if not all(find_spec(name) for name in ("mlflow", "flask", "uvicorn")):
        raise InputError("The interface needs the whole of MLflow. Run `pip install mlflow`.")
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"Port {port} cannot be used: {cause}. Choose another: port=N.") from None
    database = sqlite_file(uri)
    if database:
        if not database.exists():
            print(f"There are no runs in {database} yet. New ones will show as they start.")
        try:
            Store(uri)  # it makes the database, or follows one that has moved
        except Exception as error:  # SQLite, its driver and MLflow share no error class
            raise InputError(
                f"Cannot open {database} ({explain(error)}). Choose another tracking.uri."
            ) from None
    print(f"Open http://{HOST}:{port} for the runs in {address(uri)}. Ctrl-C stops.")
    print('In the experiment, choose "Model training": the GenAI view shows no runs.', flush=True)
    # Job execution starts several more processes, for features that have no use here.
    defaults = OFFLINE | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    environment = defaults | dict(os.environ) | {"MLFLOW_BACKEND_STORE_URI": uri}
    command = ["-P", "-m", "mlflow", "server", f"--host={HOST}", f"--port={port}", "--workers=1"]
    with stop_on(kind=GuestStopRequest) as stop:
        with blocked([signal.SIGINT]):  # it would take one Ctrl-C for two, and print a traceback
            server = subprocess.Popen([sys.executable, *command], env=environment)
        while server.poll() is None and stop.signal is None:
            time.sleep(0.1)
        server.terminate()
        if server.wait() and stop.signal is None:
            status = server.returncode
            raise RunError(f"MLflow's server ended with status {status}. Its message is above.")
    if stop.signal:
        raise Stopped(stop.signal)
