"""Every algorithm and learner through the checks, and what follows from the findings."""

import logging
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, Literal

from runner.config.compose import compose
from runner.config.loader import Loader
from runner.devices.resolve import resolve_device
from runner.diagnostics.checks import Examination
from runner.errors import InputError, RunError
from runner.runs import provenance
from runner.system.console import log_level
from runner.system.signals import StopRequest

log = logging.getLogger(__name__)

GRAPHED = "graphs"  # among the speeds, the device's with CUDA graphs


@dataclass
class Finding:
    algo: str
    learner: str
    checks: dict[str, Literal["ok", "failed", "skipped"]] = field(default_factory=dict)
    steps_per_second: dict[str, float] = field(default_factory=dict)  # by device
    errors: dict[str, str] = field(default_factory=dict)  # by check
    refusal: str | None = None  # why these two cannot train together on any device


@dataclass(frozen=True)
class Diagnosis:
    ok: bool
    device: str
    advice: str
    findings: list[Finding]
    versions: dict[str, str | None]
    hardware: dict[str, Any]


def diagnose(device: str, algo: str | None, learner: str | None, stop: StopRequest) -> Diagnosis:
    """Without `algo` or `learner`, all that are built in."""
    options = Loader().get_group_options
    pairs = product(
        [algo] if algo else options("algo"), [learner] if learner else options("learner")
    )
    log.setLevel(logging.INFO)
    only_errors = log_level("runner", logging.ERROR)  # of the runs
    with tempfile.TemporaryDirectory() as scratch, only_errors:
        choice = resolve_device(compose([f"device={device}"]).device)
        log.info(f"Device: {choice.name} ({choice.reason}).")
        findings = [_examine(*pair, choice.name, Path(scratch), stop) for pair in pairs]
    if all(finding.refusal for finding in findings):
        raise InputError(findings[0].refusal)
    ok = not any(finding.errors for finding in findings)
    advice = advise(choice.name, findings)
    hardware = provenance.hardware(choice.device)
    return Diagnosis(ok, choice.name, advice, findings, provenance.versions(), hardware)


def advise(device: str, findings: Sequence[Finding]) -> str:
    failed = {check for finding in findings for check in finding.errors}
    report = "Report the failures with the output of `doctor json=true`."
    if failed - {"graphs"}:
        return f"Do not train on {device}{'' if device == 'cpu' else ', and use the CPU'}. {report}"
    if failed:
        return f"Add learner.cuda_graph=false on {device}. {report}"
    if not device.startswith("cuda"):
        return (
            f"Every check passed on {device}. Train with device=cpu, or check a GPU: device=cuda."
        )
    speeds = [finding.steps_per_second for finding in findings if not finding.refusal]
    ratio = statistics.geometric_mean(each[GRAPHED] / each["cpu"] for each in speeds)
    text = f"Every check passed. With the default networks, {device} has {ratio:.2g} times the "
    text += f"CPU's speed, so use device={device if ratio > 1 else 'cpu'} for those."
    return f"{text} Larger networks and images gain more from a GPU."


def _examine(algo: str, learner: str, device: str, scratch: Path, stop: StopRequest) -> Finding:
    log.info(f"Checking algo={algo} learner={learner}.")
    finding = Finding(algo, learner)
    speeds = finding.steps_per_second
    with _noting(finding, "speed"):
        try:
            config = compose([f"algo={algo}", f"learner={learner}", "env=pendulum"])
            examination = Examination(config, device, scratch, stop)
            speeds["cpu"] = examination.steps_per_second("cpu")
        except InputError as error:
            finding.refusal = str(error)
            return finding
    for name, check in examination.checks().items():
        finding.checks[name] = "skipped"
        if check is not None and "placement" not in finding.errors:
            with _noting(finding, name):
                check()
            finding.checks[name] = "failed" if name in finding.errors else "ok"
    with _noting(finding, "speed"):
        if finding.checks["placement"] == "ok" and device != "cpu":
            speeds[device] = examination.steps_per_second(device)
        if finding.checks["graphs"] == "ok":
            speeds[GRAPHED] = examination.steps_per_second(device, {"learner.cuda_graph": True})
    return finding


@contextmanager
def _noting(finding: Finding, check: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whatever a driver raises is a finding
        known = isinstance(error, InputError | RunError)
        finding.errors[check] = str(error) if known else f"{type(error).__name__}: {error}"
