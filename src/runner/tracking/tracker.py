"""The trainer's side of tracking: it starts the mirror process and hears how that fares."""

import json
import logging
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from runner.errors import InputError
from runner.runs.folder import Result, RunFolder
from runner.tracking.link import Link
from runner.tracking.notice import trouble_notice

log = logging.getLogger(__name__)

INTERRUPTED_WAIT_SECONDS = 3.0
LONGEST_WAIT_SECONDS = 600.0  # only for a mirror that makes progress all that time

# Slurm sends these to every process of a job. The trainer decides what they mean.
_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}


class Tracker:
    """Mirrors `folder` to MLflow from now until `finish`. See `worker` for the messages."""

    def __init__(self, folder: RunFolder, uri: str, experiment: str) -> None:
        self._folder, self._uri = folder, uri
        self._settled = threading.Event()  # there is nothing more to wait for
        self._process: subprocess.Popen[bytes] | None = None
        self._warned = self._recovered = False
        # The child inherits the mask, which protects it from its first instruction on.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "runner.tracking.worker"],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                process_group=0,
            )
        except OSError as error:
            self._give_up(f"its process could not start: {error}")
            return
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._tell(path=str(folder.path), uri=uri, experiment=experiment, trainer=os.getpid())
        threading.Thread(target=self._listen, name="mlflow-mirror", daemon=True).start()

    def finish(self, result: Result) -> Result:
        """Write result.json, let the mirror send the rest, and return the result with its id."""
        result = self._with_run_id(result)
        try:
            self._folder.write_result(result)
        finally:  # MLflow should learn how the run ended from a full disk too
            self._tell(result=asdict(replace(result, error=result.error and result.error[:5000])))
        hurried = result.status == "interrupted"
        if not self._settled.wait(INTERRUPTED_WAIT_SECONDS if hurried else LONGEST_WAIT_SECONDS):
            if hurried:
                log.info("MLflow is being updated in the background.")
            else:
                self._give_up(f"it was still busy after {LONGEST_WAIT_SECONDS:.0f} s")
        self._tell(detach=True)
        if self._process and self._process.stdin:
            self._process.stdin.close()
        final = self._with_run_id(result)
        if final != result:
            self._folder.write_result(final)
        return final

    def _with_run_id(self, result: Result) -> Result:
        try:
            run_id = Link.read(self._folder.path).run_id_in(self._uri)
        except InputError:  # the mirror reads the same file, and has reported it
            return result
        return replace(result, mlflow_run_id=run_id or result.mlflow_run_id)

    def _tell(self, **message: Any) -> None:
        if self._process and self._process.stdin and not self._process.stdin.closed:
            with suppress(BrokenPipeError):  # `_listen` reports a mirror that has died
                self._process.stdin.write(json.dumps(message).encode() + b"\n")

    def _listen(self) -> None:
        assert self._process and self._process.stdout
        done = False
        with self._process.stdout as lines:
            for line in lines:
                if not line.startswith(b'{"event"'):  # printed by the interpreter's start-up
                    continue
                message = json.loads(line)
                if message["event"] == "trouble":
                    self._warn(message["cause"])
                elif message["event"] == "caught_up" and not self._recovered:
                    self._recovered = True
                    log.info("MLflow is reachable again and has caught up.")
                elif message["event"] == "gave_up":
                    self._give_up(message["cause"])
                done = done or message["event"] == "done"
        status = self._process.wait()
        if not done:
            self._give_up(f"its process ended with status {status}")
        self._settled.set()

    def _warn(self, cause: str) -> None:
        if not self._warned:
            self._warned = True
            log.warning(trouble_notice(self._uri, cause, self._folder.path))

    def _give_up(self, cause: str) -> None:
        if self._settled.is_set():
            return
        if self._recovered:  # the last word was that all is well
            self._warned = False
        self._warn(cause)
        self._settled.set()
