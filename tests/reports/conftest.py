import csv
import json

import pytest
import yaml

from runner.reports.comparison import compare
from runner.reports.records import read_records
from runner.reports.table import render_table
from runner.runs.folder import RunFolder
from runner.runs.record import Result, RunInfo
from runner.runs.summary import FIGURES


@pytest.fixture
def sweep(tmp_path):
    return tmp_path / "sweep"


@pytest.fixture
def add_run(sweep):
    """Write the next numbered run of `sweep`. Its score is return / `expert`.

    `typed` are settings from the command line; `curve` holds (step, seconds, return).
    Further keywords are fields of the result. Its figures are 3 at step 0, and 2 at the last.
    """

    def add(
        final,
        seed=0,
        *,
        env="Pendulum-v1",
        algo="gail",
        learner="sac",
        typed=None,
        curve=None,
        expert=100.0,
        status="finished",
        **fields,
    ):
        sweep.mkdir(exist_ok=True)
        folder = RunFolder(sweep / str(len(list(sweep.iterdir()))))
        (folder.path / ".hydra").mkdir(parents=True)
        (folder.path / ".hydra" / "config.yaml").write_text("seed: null\n")
        settings = {
            "algo": {"name": algo},
            "learner": {"name": learner, "batch_size": 256 if learner == "sac" else 64},
            "env": {"id": env, "kwargs": {}},
            "device": "cpu",
            "seed": seed,
            "total_steps": 1000 * len(env + learner),
            "tracking": {"uri": str(folder.path)},
        }
        for key, value in (typed or {}).items():
            *parents, leaf = key.split(".")
            section = settings
            for parent in parents:
                section = section.setdefault(parent, {})
            section[leaf] = value
        folder.config_file.write_text(yaml.safe_dump(settings, sort_keys=False))
        folder.write_info(RunInfo(overrides=[f"{k}={v}" for k, v in (typed or {}).items()]))

        curve = curve or [(0, 0.0, 0.0), (1000, 10.0, final)]
        lines = [{"step": 0, "train_seconds": 0.0, "train/loss": 1.0}]
        lines += [{"step": s, "train_seconds": t, "eval/return_mean": r} for s, t, r in curve]
        for line, value in ((lines[1], 3.0), (lines[-1], 2.0)):
            line |= {f"eval/{name}": value for name in fields if name in FIGURES}
        folder.metrics_file.write_text("".join(json.dumps(line) + "\n" for line in lines))
        if status:
            steps, seconds, _ = curve[-1]
            score = final / expert if expert and final is not None else None
            figures = {"return_mean": final, "expert_return": expert, "score": score}
            folder.write_result(Result(status, steps, seed, "cpu", seconds, **figures, **fields))
        return folder

    return add


@pytest.fixture
def rows(sweep):
    """The rows of the sweep's CSV table whose cells equal the keywords."""

    def select(**cells):
        table = csv.DictReader(render_table(compare(read_records([sweep]))).splitlines(True))
        return [row for row in table if cells.items() <= row.items()]

    return select
