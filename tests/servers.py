"""Real servers on loopback, for tests."""

import os
import select
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress

import psutil

from runner.tracking.store import OFFLINE


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until_serving(process, uri, seconds=120):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), direct.open(f"{uri}/health", timeout=5):
            return True
        time.sleep(0.2)
    return False


def kill_tree(process):
    """SIGKILL a process that the test started, with all that it started."""
    family = []
    if process.poll() is None:
        family = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()
    for member in family:
        with suppress(psutil.NoSuchProcess):
            while member.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.01)


class MlflowServer:
    """`mlflow server` with its data in `folder`. It keeps its address and data over a restart."""

    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.uri = f"http://127.0.0.1:{self.port}"
        self._process = None

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-m", "mlflow", "server", "--workers=1"]
        command += ["--host=127.0.0.1", f"--port={self.port}"]
        command += [f"--backend-store-uri=sqlite:///{self.folder / 'server.db'}"]
        command += [f"--artifacts-destination={self.folder / 'artifacts'}"]
        log_file = self.folder / "server.log"
        with log_file.open("ab") as log:
            self._process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=os.environ | OFFLINE | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        if not wait_until_serving(self._process, self.uri):
            self.stop()
            raise RuntimeError(f"mlflow server did not start:\n{log_file.read_text()}")

    def stop(self):
        """Die with no warning, as in a power cut."""
        if self._process:
            kill_tree(self._process)
            self._process = None

    @contextmanager
    def frozen(self):
        """Accept connections and answer none."""
        family = psutil.Process(self._process.pid)
        family = [family, *family.children(recursive=True)]
        for member in family:
            member.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for member in family:
                member.send_signal(signal.SIGCONT)


@contextmanager
def mlflow_server(folder):
    """A started MlflowServer, stopped on the way out."""
    server = MlflowServer(folder)
    try:
        server.start()
        yield server
    finally:
        server.stop()


@contextmanager
def delaying(port, mark, seconds):
    """A proxy's URI, and the requests whose answers it held back because they hold `mark`."""
    delayed = []

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
                other = {server: self.request, self.request: server}
                while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                    other[source].sendall(data)
                    if mark in data:
                        delayed.append(data)
                        time.sleep(seconds)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_address[1]}", delayed
        finally:
            proxy.shutdown()
