"""One search, from its first trial to its verdict. `_Conductor.perform` is the whole story."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.utils import env_override

from runner import tracking
from runner.config.schema import flatten, validate, within
from runner.errors import InputError, RunError
from runner.runs.record import Status
from runner.runs.summary import FIGURES, resume_command
from runner.sweeps import slurm, sweep
from runner.sweeps.checks import changed_plan, check_plan
from runner.sweeps.outcomes import Outcome, outcome_of
from runner.sweeps.plan import Job, Launcher, Plan
from runner.sweeps.progress import SweepProgress
from runner.sweeps.search import files, study
from runner.sweeps.search.folder import Search, SearchFolder, check_job, trial_job, trials_of
from runner.sweeps.search.verdict import verdict
from runner.sweeps.summary import print_table
from runner.sweeps.supervisor import Supervisor
from runner.sweeps.supplied import Supplied, packed
from runner.system.files import Output
from runner.system.signals import Interrupted, StopRequest

log = logging.getLogger(__name__)

_QUEUED_AT_ONCE = 4  # trials, under a launcher that starts all that it is given
_MAY_CHANGE = ("trials", "parallel", "out", "overwrite", "device", "threads", "tracking")


def start(
    folder: SearchFolder,
    search: Search,
    plan: Plan,
    uri: str | None,
    supplied: Supplied | None = None,
) -> int:
    """`plan` has one job, with the starting settings. Returns the exit status."""
    check_plan(folder, plan, supplied)
    jobs = [check_job(plan.jobs[0], "start", seed) for seed in search.check_seeds]
    plan = plan.model_copy(update={"jobs": jobs})
    with folder.locked():
        folder.check_unused(plan)
        return _conduct(folder, search, plan, uri, supplied)


def resume(
    folder: SearchFolder,
    changes: Mapping[str, Any],
    launcher: Launcher,
    supplied: Supplied | None = None,
) -> int:
    changes = flatten(changes)
    if refused := [key for key in changes if not within(key, _MAY_CHANGE)]:
        raise InputError(
            f"{refused[0]} cannot be set as a search resumes, because its trials must stay "
            f"comparable. Leave it out. A resume may change {', '.join(_MAY_CHANGE)}."
        )
    own = {key: changes.pop(key) for key in changes.keys() & Search.model_fields}
    if "out" in own:
        own["out"] = str(files.config_path(own["out"]))
    overwrite = changes.pop("overwrite", False) is True
    with folder.locked():
        slurm.check_none_queued(folder)
        search = validate(Search, folder.read_search().model_dump() | own)
        if overwrite:
            search = search.model_copy(update={"replaces": files.sha256(Path(search.out))})
        plan, uri = changed_plan(folder, folder.read_plan(), changes)
        plan = plan.model_copy(update={"launcher": launcher})
        check_plan(folder, plan, supplied)
        return _conduct(folder, search, plan, uri, supplied)


def _conduct(
    folder: SearchFolder, search: Search, plan: Plan, uri: str | None, supplied: Supplied | None
) -> int:
    uri, experiment = uri if plan.tracking.enabled else None, plan.tracking.experiment
    out, parcel = files.config_output(folder, search), packed(supplied, plan)
    logging.getLogger("runner").setLevel(logging.INFO)
    with sweep.stop_request(supplied) as stop, env_override(sweep.secret_variables(plan, uri)):
        folder.write_search(search)
        folder.write_plan(plan)
        log.info(f"Search of {search.trials} trials by {search.objective} in {folder.path}")
        for key, values in search.space.items():
            log.info(f"  {key}={values}")
        parent = tracking.open_parent(folder.path, uri, experiment, plan.name) if uri else None
        status: Status = "failed"
        try:
            _Conductor(folder, search, plan, parent, stop, parcel).perform(out)
            if not supplied:
                print(f"To train with it:\n  {files.train_command(out.path)}")
            status = "finished"
        except Interrupted:
            status = "interrupted"
            print(f"The search is not finished. To go on:\n  {resume_command(folder.path)}")
        finally:
            if uri:
                kept = [folder.search_file, *folder.own_files()]
                tracking.close_parent(folder.path, uri, experiment, status, kept)
    if status == "finished":
        return 0
    return 128 + stop.signal if stop.signal else 1


class _Conductor:
    def __init__(
        self,
        folder: SearchFolder,
        search: Search,
        plan: Plan,
        parent: str | None,
        stop: StopRequest,
        parcel: bytes,
    ) -> None:
        self._folder, self._search, self._plan = folder, search, plan
        self._parent, self._stop, self._parcel = parent, stop, parcel
        self._progress = SweepProgress(folder, search.trials + 2 * len(search.check_seeds))

    def perform(self, out: Output) -> None:
        search, start = self._search, self._plan.jobs[0]
        at_once = search.parallel or self._usual_width()

        # Trials, in rounds. Each round's values are chosen from the results of all before it.
        self._run(trials_of(self._plan))
        while len(trials := self._trials()) < search.trials:
            suggested = study.suggest(search, trials, min(at_once, search.trials - len(trials)))
            numbered = enumerate(suggested, len(trials))
            self._run([trial_job(start, n, values, search.seed) for n, values in numbered])
        winner = study.best_trial(search, trials)
        if winner is None:
            raise RunError(f"No trial finished. Their logs are below {self._folder.path}.")

        # The best of many trials was partly lucky, so it has to win again on other seeds.
        seeds, role = search.check_seeds, winner.job.name.replace("trial", "winner")
        log.info(f"Checking {winner.job.name} against the starting settings on fresh seeds.")
        jobs = [check_job(winner.job, role, seed) for seed in seeds] + self._plan.jobs[: len(seeds)]
        outcomes = self._run(jobs)
        values = [getattr(outcome.result, search.figure, None) for outcome in outcomes]
        text = verdict(search.figure, values[: len(seeds)], values[len(seeds) :])

        config, kept = files.config_text(winner, text), self._folder.best_file
        try:
            out.write(config)
        except InputError as error:
            remedy = f"The winner is in {kept}. To go on: {resume_command(self._folder.path)}"
            raise InputError(f"{error} {remedy} out=FILE.yaml") from None
        finally:
            Output(kept, overwrite=True).write(config)
        sweep.write_report_of(self._folder, [self._folder.of(job).path for job in jobs])
        print_table(outcomes)
        print(f"The winner is {winner.job.name} of {len(trials)}:")
        print("".join(f"  {key}={value}\n" for key, value in winner.values.items()), end="")
        print(f"{text}\nWrote {out.path}.")

    def _usual_width(self) -> int:
        if self._plan.launcher.name.startswith("submitit"):
            return _QUEUED_AT_ONCE
        return sweep.allocation_for(self._plan, range(self._search.trials)).workers

    def _run(self, jobs: Sequence[Job]) -> list[Outcome]:
        """Those that have ended are left alone, unless it was their input that was refused."""
        folder, known = self._folder, {job.folder for job in self._plan.jobs}
        listed = [*self._plan.jobs, *(job for job in jobs if job.folder not in known)]
        self._plan = plan = self._plan.model_copy(update={"jobs": listed})
        folder.write_plan(plan)
        outcomes = [outcome_of(folder, plan, job) for job in jobs]
        due = {each.job.folder for each in outcomes if each.bad_input or not each.has_ended}
        self._stop.check()
        if numbers := [number for number, job in enumerate(listed) if job.folder in due]:
            allocation = sweep.allocation_for(plan, numbers)
            supervisor = Supervisor(folder.path, self._parent, allocation, self._parcel)
            trouble = sweep.launch(folder, plan, numbers, supervisor, self._stop, self._progress)
            self._stop.check()
            if trouble:
                raise trouble
        outcomes = [outcome_of(folder, plan, job) for job in jobs]
        if not all(outcome.has_ended for outcome in outcomes):  # as when Slurm cancels a job
            raise Interrupted
        self._tell_of_trials(due)
        return outcomes

    def _trials(self) -> list[study.Trial]:
        """Those so far. If they show that no trial can succeed, the search ends here."""
        search, trials = self._search, study.read_trials(self._folder, self._search, self._plan)
        outcomes = [outcome_of(self._folder, self._plan, trial.job) for trial in trials]
        if outcomes and all(outcome.bad_input for outcome in outcomes):
            raise InputError(outcomes[0].error)
        finished = [trial for trial in trials if trial.status == "finished"]
        if finished and all(trial.objective is None for trial in finished):
            raise InputError(
                f"objective={search.objective} cannot be used, because these runs have no "
                f"{FIGURES[search.figure][0]}. Start a search with another objective."
            )
        return trials

    def _tell_of_trials(self, folders: set[str]) -> None:
        trials = study.read_trials(self._folder, self._search, self._plan)
        if trials:
            files.write_trials(self._folder.trials_file, self._search, trials)
        news = [trial for trial in trials if trial.job.folder in folders]
        for trial in (trial for trial in news if trial.status == "pruned"):
            log.info(f"Pruned {trial.job.name} at step {trial.steps:,}.")
        if (best := study.best_trial(self._search, trials)) and best in news:
            label, form = FIGURES[self._search.figure]
            log.info(f"The best so far is {best.job.name}, with {label} {best.objective:{form}}.")
