"""All that is worth knowing about training on this GPU, within eight minutes.

Usage: make gpu-report [ARGS='device=cuda:N|simulated out=FILE minutes=8']

Whatever is timed has the GPU to itself. The checks then share it, on all the cores.
device=simulated is a rehearsal at toy sizes, whose figures mean nothing.
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path

import joblib

from common import workspace
from gpu import findings
from gpu.findings import note
from gpu.tables import failures, tables
from runner.cli.arguments import parse_arguments
from runner.config.loader import Loader
from runner.config.schema import Positive, Section
from runner.devices.resolve import resolve_device
from runner.errors import InputError
from runner.runs import provenance
from runner.runs.folder import RunFolder

_ROOT = Path(__file__).absolute().parents[2]
_TOY = ["total_steps=16", "env.n_envs=2", "eval.episodes=1", "eval.max_episode_steps=10"]
# The report does their work itself.
_LEFT_OUT = "not test_the_headline_command_learns and not test_every_algorithm_and_learner_passes"


class Arguments(Section):
    device: str = "cuda"
    out: Path = Path("gpu-report.jsonl")
    minutes: Positive = 8


class Report:
    def __init__(self, arguments: Arguments, scratch: Path) -> None:
        self._device, self._scratch = arguments.device, scratch
        self._rehearsal = arguments.device == "simulated"
        self._deadline = time.monotonic() + 60 * arguments.minutes - 10  # for start-up and tables

    def run(self) -> None:
        """In order of value."""
        _together([self._headlines, partial(self._timing, "cpu")])
        self._timing("speed")
        self._timing("determinism")
        _together([self._tests, self._doctors])

    def _headlines(self) -> None:
        for learner in ["sac"] if self._rehearsal else ["sac", "ppo"]:
            words = ["algo=gail", f"learner={learner}", f"device={self._device}"]
            name, folder, began = " ".join(words), self._scratch / learner, time.monotonic()
            words += [f"hydra.run.dir={folder}", *(_TOY if self._rehearsal else [])]
            if self._python("headline", name, "runner", *words) is not None:
                result = asdict(RunFolder(folder).read_result())
                note("headline", name, seconds=time.monotonic() - began, result=result)

    def _timing(self, job: str) -> None:
        words = [job, self._device, *["rehearsal"] * self._rehearsal]
        self._python("timing", job, "gpu.timing", *words)

    def _tests(self) -> None:
        chosen = ["--require-gpu", "-m", "gpu", "-k", _LEFT_OUT, str(_ROOT / "tests")]
        chosen += ["-n", str(max(1, joblib.cpu_count() * 3 // 4)), "--dist", "worksteal"]
        if self._rehearsal:
            chosen = [str(_ROOT / "tests/devices/test_simulated.py"), "-k", "numpy and not cuda"]
        self._python("pytest", "as a whole", "pytest", "-q", "-p", "gpu.findings", *chosen)

    def _doctors(self) -> None:
        algos = ["bc"] if self._rehearsal else Loader().get_group_options("algo")
        with ThreadPoolExecutor(max(1, joblib.cpu_count() // 4)) as pool:
            list(pool.map(self._doctor, algos))

    def _doctor(self, algo: str) -> None:
        """Its speeds are left out, because it shares the GPU here."""
        words = ["doctor", f"algo={algo}", f"device={self._device}", "json=true"]
        output = self._python("doctor", algo, "runner", *words)
        for each in json.loads(output)["findings"] if output else ():
            if not each["refusal"]:
                note("doctor", f"{algo}, {each['learner']}", checks=each["checks"])

    def _python(self, part: str, name: str, module: str, *words: str) -> str | None:
        """What the module prints. If it fails or runs out of time, that is the finding."""
        if (left := self._deadline - time.monotonic()) <= 0:
            note(part, name, error="There was no time left for it.")
            return None
        print(f"{left:3.0f} s left: {part}, {name}\n", end="")  # one write, among threads
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-m", module, *words]
        with subprocess.Popen(command, cwd=self._scratch, process_group=0, **pipes) as process:
            try:
                out, errors = process.communicate(timeout=left)
            except subprocess.TimeoutExpired:
                note(part, name, error="It was cut off at the time limit.")
                return None
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            note(part, name, error=f"Status {process.returncode}: {out[-4000:]}{errors[-4000:]}")
        return None if process.returncode else out


def _together(jobs: Sequence[Callable[[], None]]) -> None:
    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(lambda job: job(), jobs))


def main() -> int:
    try:
        arguments = parse_arguments("gpu-report", Arguments, sys.argv[1:])
        if not arguments.device.startswith(("cuda", "simulated")):
            raise InputError("The report is of a GPU. Give device=cuda, or device=simulated.")
        device = resolve_device(arguments.device).device
        if arguments.out.exists():
            raise InputError(f"{arguments.out} exists. Move it, or add ARGS=out=FILE.")
    except InputError as error:
        print(error, file=sys.stderr)
        return 2
    os.environ[findings.VARIABLE] = str(arguments.out.absolute())
    for inherited in ("MLFLOW_TRACKING_URI", "PYTEST_XDIST_WORKER"):
        os.environ.pop(inherited, None)
    paths = [_ROOT / "benchmarks", *filter(None, os.getenv("PYTHONPATH", "").split(os.pathsep))]
    os.environ["PYTHONPATH"] = os.pathsep.join(str(Path(path).absolute()) for path in paths)
    machine = {"hardware": provenance.hardware(device), "versions": provenance.versions()}
    note("machine", arguments.device, **machine)
    with workspace() as scratch:
        Report(arguments, scratch).run()
    found = findings.read(arguments.out)
    print(f"\n{tables(found)}\n\nEvery finding is in {arguments.out}.")
    return 1 if failures(found) else 0


if __name__ == "__main__":
    sys.exit(main())
