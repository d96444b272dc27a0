"""`python -m runner key=value ...`: one run."""

from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from runner.cli.compose import prepare, to_config
from runner.cli.hydra_app import run_app
from runner.console import summary
from runner.errors import InputError
from runner.runs.folder import RunFolder
from runner.signals import stop_on


def main(words: list[str]) -> int:
    # The run happens outside Hydra's task, which would put its own words before our errors.
    jobs: list[tuple[DictConfig, Path]] = []

    def note(job: DictConfig) -> None:
        jobs.append((job, Path(HydraConfig.get().runtime.output_dir)))

    try:
        run_app(note, prepare(words))
    except OSError as error:  # Hydra makes the run's folder
        raise InputError(
            f"Cannot create {error.filename}: {error.strerror}. Choose another hydra.run.dir."
        ) from None
    if not jobs:  # --cfg and its like
        return 0
    composed, folder = jobs[0][0], RunFolder(jobs[0][1])
    try:
        config = to_config(composed)
        from runner import experiment  # only now: it imports torch, and a typo should fail at once

        with stop_on() as stop:
            result = experiment.start(config, folder, experiment.Launch(stop, overrides=words))
    except InputError:
        if not any(word.startswith("hydra.run.dir=") for word in words):
            folder.discard_if_empty()
        raise
    print(summary(result, folder.path))
    return result.exit_status
