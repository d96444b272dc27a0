"""The trainer's side of tracking: it starts the mirror process and hears how that fares."""

import logging
import os
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from multiprocessing import Pipe

from runner.errors import InputError
from runner.runs.folder import RunFolder
from runner.runs.record import Result
from runner.system.signals import GROUP_SIGNALS, blocked
from runner.tracking.link import Link
from runner.tracking.notice import trouble_notice
from runner.tracking.uri import experiment_name

log = logging.getLogger(__name__)

INTERRUPTED_WAIT_SECONDS = 3.0
LONGEST_WAIT_SECONDS = 600.0  # only for a mirror that makes progress all that time


class Tracker:
    """Mirrors `folder` to MLflow from now until `finish`. See `worker` for the messages."""

    def __init__(self, folder: RunFolder, uri: str, experiment: str) -> None:
        self._folder, self._uri = folder, uri
        self._settled = threading.Event()  # there is nothing more to wait for
        self._warned = self._recovered = False
        if (name := experiment_name(uri, experiment)) != experiment:
            log.info(f"Databricks needs a path, so the experiment is {name}.")
        self._pipe, theirs = Pipe()
        self._pipe.send((folder, uri, experiment, os.getpid()))
        try:
            with theirs, blocked(GROUP_SIGNALS):
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "runner.tracking.worker"],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                    process_group=0,
                )
        except OSError as error:
            self._hear("gave_up", f"its process could not start: {error}")
        else:
            threading.Thread(target=self._listen, name="mlflow-mirror", daemon=True).start()

    def finish(self, result: Result) -> Result:
        """Write result.json, let the mirror send the rest, and return the result with its id."""
        result = self._with_run_id(result)
        try:
            self._folder.write_result(result)
        finally:  # MLflow should learn how the run ended from a full disk too
            with suppress(ConnectionError):  # `_listen` reports a mirror that has died
                self._pipe.send(replace(result, error=result.error and result.error[:5000]))
        if result.status == "interrupted":
            if not self._settled.wait(INTERRUPTED_WAIT_SECONDS):
                log.info("MLflow is being updated in the background.")
        elif not self._settled.wait(LONGEST_WAIT_SECONDS):
            self._hear("gave_up", f"it was still busy after {LONGEST_WAIT_SECONDS:.0f} s")
        if (linked := self._with_run_id(result)) != result:  # the mirror connected late
            self._folder.write_result(linked)
        return linked

    def _with_run_id(self, result: Result) -> Result:
        with suppress(InputError):  # the mirror reads the same file, and has reported it
            run_id = Link.read(self._folder.path).run_id_in(self._uri)
            return replace(result, mlflow_run_id=run_id or result.mlflow_run_id)
        return result

    def _listen(self) -> None:
        with suppress(EOFError, ConnectionError):
            while True:
                self._hear(*self._pipe.recv())
        if status := self._process.wait():
            self._hear("gave_up", f"its process ended with status {status}")
        self._settled.set()

    def _hear(self, event: str, cause: str) -> None:
        """A store costs one warning, and a second only if the last word was that all is well."""
        if self._settled.is_set():
            return
        if event == "caught_up":
            if not self._recovered:
                log.info("MLflow is reachable again and has caught up.")
            self._recovered = True
        elif not self._warned or (event == "gave_up" and self._recovered):
            log.warning(trouble_notice(self._uri, cause, self._folder.path))
            self._warned = True
        if event == "gave_up":
            self._settled.set()
