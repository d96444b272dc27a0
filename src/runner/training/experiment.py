"""One run, from its settings to its result. `Experiment._perform` is the whole story."""

import logging
import secrets
import signal
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner import tracking
from runner.config.paths import anchored
from runner.config.schema import DESCRIPTIVE, EARLIER_RUNS, RunConfig
from runner.demos.angles import wrapping_angles
from runner.devices.determinism import flags_in_force
from runner.devices.generators import own_generators
from runner.devices.threads import default_threads, threads
from runner.envs.instances import WIDTH
from runner.envs.probe import save_probe
from runner.envs.tally import Tally
from runner.envs.task import Task
from runner.errors import EnvironmentFailure, InputError, RunError
from runner.evaluation import budget
from runner.evaluation.judge import Judge, baseline_settings
from runner.evaluation.selection import Candidate
from runner.evaluation.verdict import advice
from runner.policy.policy_file import save_policy, weights_sha256
from runner.runs import provenance
from runner.runs.disk import recording
from runner.runs.folder import RunFolder, run_name
from runner.runs.record import Addition, Clone, CloneSearch, Result, RunInfo, Status
from runner.runs.summary import resume_command
from runner.system.console import log_level, run_log
from runner.system.files import atomic_path
from runner.system.progress import Progress
from runner.system.signals import Hung, Interrupted
from runner.training import resuming
from runner.training.build import build_algorithm, plain_normaliser, remarks, work
from runner.training.callbacks import Callbacks
from runner.training.checks import most_checking_steps
from runner.training.clone_search import Search, described, has_search, rows_for_encoder
from runner.training.encoding import trained_encoder
from runner.training.loop import Trainer
from runner.training.prepare import Inputs, Launch, prepare
from runner.training.progress import RunProgress

log = logging.getLogger(__name__)


def start(config: RunConfig, folder: RunFolder, launch: Launch) -> Result:
    """Bad input raises InputError. Every other outcome is a Result, and is in the folder."""
    with folder.locked():
        if folder.holds_run():
            raise InputError(
                f"{folder.path} already holds a run, and is left as it is. Choose another folder, "
                f"or go on with that run: {resume_command(folder.path)}"
            )
        folder.check_unused()
        seed = secrets.randbits(31) if config.seed is None else config.seed
        uri = tracking.resolve_uri(config.tracking.uri) if config.tracking.enabled else None
        earlier = {key: path for key in EARLIER_RUNS if (path := getattr(config, key))}
        earlier = {key: str(Path(path).expanduser().absolute()) for key, path in earlier.items()}
        known = {"seed": seed, "tracking.uri": uri or config.tracking.uri}
        config = config.changed(known | earlier)
        info = RunInfo(
            name=_name(config, launch),
            overrides=[tracking.redact(word) for word in launch.overrides],
            sweep=launch.sweep,
            source=launch.source,
        )
        return Experiment(config, folder, launch, info).run()


def resume(folder: RunFolder, changes: Mapping[str, Any], launch: Launch) -> Result:
    """Go on from the last checkpoint. `changes` has dotted keys."""
    with folder.locked():
        saved, info, changes = folder.read_config(), folder.read_info(), dict(changes)
        if changes.pop("reread", False) is True and info.demos_reading != resuming.READING:
            launch = replace(launch, reread=True)
        moved = resuming.moved_paths(saved, folder.path, changes)
        config = resuming.resumed_config(saved, moved | changes)
        resuming.check_not_below(config.total_steps, folder)
        if info.device and not info.baseline_settings:  # format 1
            info = replace(info, baseline_settings=baseline_settings(saved))
        if config.name != saved.name:
            info = replace(info, name=_name(config, launch))
        result = folder.read_result()
        if result and result.status == "finished" and _has_used_up(result, config):
            log.warning(f"{folder.path} has already finished. To train on, raise total_steps.")
            return _described_anew(folder, saved, config, info, result)
        resuming.check_nothing_is_lost(folder)
        resuming.warn_of_job_settings(info.source, launch.source)
        return Experiment(config, folder, launch, info).run()


def _has_used_up(result: Result, config: RunConfig) -> bool:
    on_robot = config.env.robot and budget.acts(config)
    return ((on_robot and result.env_steps) or result.steps) >= budget.training_steps(config)


def _described_anew(
    folder: RunFolder, saved: RunConfig, config: RunConfig, info: RunInfo, result: Result
) -> Result:
    """A finished run still takes a new name, tags and notes."""
    described = saved.changed({key: getattr(config, key) for key in DESCRIPTIVE})
    if described == saved:
        return result
    with recording("the record", folder.path):
        folder.write_info(info)
        folder.write_settings(described.model_dump())
    log.info("Its name, tags and notes are updated.")
    if (store := config.tracking).enabled and store.uri:
        return tracking.Tracker(folder, store.uri, store.experiment).finish(result)
    return result


def _name(config: RunConfig, launch: Launch) -> str:
    parts = config.algo.name, config.learner.name, config.env.id.removesuffix("()")
    made_up = f"{'-'.join(parts)}-s{config.seed}-{secrets.token_hex(3)}"
    return run_name(config.name, launch.name) or made_up


class Experiment:
    def __init__(self, config: RunConfig, folder: RunFolder, launch: Launch, info: RunInfo) -> None:
        self._config, self._folder, self._launch, self._info = config, folder, launch, info
        self._demos_path, self._git = anchored(config.demos.path), provenance.git_state()
        self._trainer: Trainer | None = None  # once training has begun
        self._tracker: tracking.Tracker | None = None
        self._recording, self._progress = False, Progress(launch.progress_bar)
        # A run that began before its calls were counted has no true count.
        self._counts = folder.calls_file.exists() or not info.device
        self._tally = Tally.read(folder.calls_file) if folder.calls_file.exists() else Tally()

    def run(self) -> Result:
        stop = self._launch.stop
        with run_log() as self._open_log, stop.guarded(), suppress(Hung), ExitStack() as resources:
            resources.callback(self._tally.close)
            result = self._outcome(resources)  # it stands, even if closing an environment hangs
        return result

    def _outcome(self, resources: ExitStack) -> Result:
        try:
            found = self._perform(resources)
        except InputError:
            raise
        except (Interrupted, KeyboardInterrupt) as error:
            if isinstance(error, Hung):
                log.warning("The environment did not answer, so its episode was abandoned.")
            return self._close("interrupted", signal=int(self._launch.stop.signal or signal.SIGINT))
        except (Exception, SystemExit) as error:
            known = isinstance(error, RunError)
            message = tracking.redact(str(error) if known else f"{type(error).__name__}: {error}")
            if failed := isinstance(error, EnvironmentFailure):
                message += f"\nTo go on: {resume_command(self._folder.path)}"
            log.error(message, exc_info=error.__cause__ if failed else not known)
            return self._close("failed", error=message)
        return self._close("finished", **found)

    def _perform(self, resources: ExitStack) -> dict[str, Any]:
        """It gives the fields of the result that only a finished run has."""
        if self._folder.calls_file.exists():
            with recording("the record", self._folder.path):
                self._tally.keep_in(self._folder.calls_file)
        begun = self._config, self._folder, self._info, self._launch
        inputs = prepare(*begun, resources, self._tally, self._announce)
        if inputs.demos and has_search(inputs):
            inputs = replace(inputs, angles=wrapping_angles(inputs.demos, inputs.task.codec))
        inputs, seconds = self._with_encoder(inputs)
        trainer, conditions = self._build(inputs, resources, seconds)
        self._begin(inputs, trainer, conditions)
        del inputs  # the demonstrations and the checkpoint, which may be large
        steps = trainer.algorithm.steps, budget.training_steps(self._config)
        with self._progress:
            chosen = trainer.train(RunProgress(self._progress, *steps, self._info))
        return self._finish(trainer, chosen)

    def _announce(self, task: Task, copies: int) -> None:
        """Before the first step. It goes with the result, and leaves stderr to any refusal.

        `copies` step together where one is asked for.
        """
        config, taken, limit = self._config, self._tally.steps, task.max_episode_steps
        done = resuming.current_step(self._folder)
        replayed = config.env.n_envs * min(done, limit or done) * (not config.env.vector)
        most = copies * most_checking_steps(config) + replayed
        most += budget.most_steps(
            config, limit, done, max(copies, WIDTH) if config.env.vector else 1
        )
        most = max(config.total_steps, taken) if config.env.robot else taken + most
        self._info = replace(self._info, most_env_steps=most if self._counts else None)
        if self._launch.progress_bar:
            more = " more" * bool(taken or done)
            print(
                f"This run takes at most {most - taken:,}{more} steps in the environment.",
                flush=True,
            )

    def _with_encoder(self, inputs: Inputs) -> tuple[Inputs, float]:
        """And the seconds that training it took."""
        if not (inputs.needs_encoder and inputs.demos):
            return inputs, 0.0
        config, began = inputs.config, time.perf_counter()
        given = config, inputs.task, inputs.demos, rows_for_encoder(inputs), inputs.choice.device
        with threads(config.threads or 1):
            vision = trained_encoder(*given, self._launch.stop.check, self._progress)
        return replace(inputs, vision=vision), time.perf_counter() - began

    def _build(
        self, inputs: Inputs, resources: ExitStack, seconds: float
    ) -> tuple[Trainer, RunInfo]:
        """A trainer at the point that training goes on from, and the conditions that it has."""
        config, task, launch, choice = inputs.config, inputs.task, self._launch, inputs.choice
        callbacks = Callbacks(config.callbacks, launch.callbacks, config.seed or 0, choice.device)
        with threads(1):  # initial weights must not depend on their number
            clone = self._chosen_clone(inputs)
            algorithm = build_algorithm(inputs, clone)
        path, rewarded = algorithm.setup.path, algorithm.learner.objective.uses_task_reward
        count = config.threads or default_threads(work(algorithm.setup), choice.device)
        resources.enter_context(threads(count))
        envs = resources.enter_context(inputs.instances.pool(config.env.n_envs))
        judged = inputs.instances, task, plain_normaliser(inputs, algorithm), inputs.demos, rewarded
        judge = resources.enter_context(closing(Judge(config, *judged, launch.stop.check)))
        judge.measure_chance(self._info)
        trainer = Trainer(config, algorithm, envs, judge, self._folder, launch.stop, callbacks)
        if inputs.checkpoint is None:
            trainer.start(seconds + sum(each.seconds for each in self._info.clone_search.tried))
        else:
            same = self._info.baseline_settings == judge.baselines.baseline_settings
            trainer.restore(inputs.checkpoint, same, same_demos=not inputs.added)
        grown = Addition(algorithm.steps, inputs.added, self._info.demos_sha256)
        return trainer, replace(
            self._info,
            **vars(judge.baselines),
            device={"name": choice.name, "reason": choice.reason},
            threads=count,
            determinism=flags_in_force(),
            update="compiled" if path.compiled else "torch",
            cuda_graph=path.graphed,
            step_unit=algorithm.step_unit,
            cloning=algorithm.clones,
            uses_task_reward=rewarded,
            demos_sha256=inputs.demos_sha256,
            data_sha256=inputs.demos.data_sha256 if inputs.demos else None,
            demos_reading=resuming.READING,
            demos_added=[*self._info.demos_added, *[grown] * bool(inputs.added and grown.step)],
            env_function=task.fingerprint,
            versions=provenance.versions(),
            git=self._git,
            hardware=provenance.hardware(choice.device),
        )

    def _chosen_clone(self, inputs: Inputs) -> Clone | None:
        """What the search has found is in the record, even if it is stopped."""
        record = self._info.clone_search
        if not has_search(inputs):
            return record.chosen
        with own_generators(0, inputs.choice.device), log_level("runner", logging.ERROR):
            build_algorithm(inputs)  # so that bad input is refused before the search
        if record.demos_sha256 != inputs.demos_sha256:
            record = CloneSearch(inputs.demos_sha256)
        self._info = replace(self._info, clone_search=record)
        chosen = Search(inputs, record, self._launch.stop.check, self._progress).run()
        self._info = replace(self._info, clone_search=replace(record, chosen=chosen))
        error = "unknown" if chosen.error is None else f"{chosen.error:.3g}"
        log.info(f"The clone has {described(chosen)}. Its held-out error is {error}.")
        return chosen

    def _begin(self, inputs: Inputs, trainer: Trainer, info: RunInfo) -> None:
        """The input is sound, and only now does the folder change."""
        folder, algorithm, judge = self._folder, trainer.algorithm, trainer.judge
        if inputs.checkpoint is not None:
            log.info(f"Resuming from step {algorithm.steps:,}.")
        elif folder.holds_run():
            log.info("The run has no checkpoint, so it starts over.")
        if inputs.added:
            log.info(f"The demonstrations have {inputs.added:,} more episodes from here on.")
        log.info(f"Run {info.name} in {folder.path}")
        log.info(f"Device: {inputs.choice.name} ({inputs.choice.reason}). Threads: {info.threads}.")
        for line in (*algorithm.learner.remarks(), *remarks(algorithm.setup), *judge.remarks()):
            log.info(line)
        resuming.warn_of_new_conditions(self._info, info)
        self._config, self._info, self._trainer = inputs.config, info, trainer
        with recording("the record", folder.path):
            folder.result_file.unlink(missing_ok=True)
            trainer.rewind_folder()
            self._begin_record()
            if inputs.episodes:
                with atomic_path(folder.episodes_file) as scratch:
                    scratch.write_text("\n".join(inputs.episodes))
            if judge.reference and (inputs.added or not folder.states_file.exists()):
                judge.reference.save(folder.states_file)
            if inputs.task.probe and not folder.probe_file.exists():
                save_probe(inputs.task.probe, folder.probe_file)

    def _finish(self, trainer: Trainer, chosen: Candidate) -> dict[str, Any]:
        folder, algorithm, judge = self._folder, trainer.algorithm, trainer.judge
        figures, states = judge.conclude(chosen, algorithm.steps)
        is_start = not chosen.step and algorithm.learner.starts_skilled
        start = (
            judge.figures(judge.play_in_full(chosen))
            if is_start
            else trainer.examiner.start_figures()
        )
        with self._launch.stop.saving(), recording("the policy", folder.path):
            save_policy(chosen.policy, chosen.step, folder.policy_file)
            if judge.reference:
                judge.reference.save(folder.states_file, states)
        weights = chosen.policy.exported_weights() | algorithm.weights()
        return figures | {
            "start" if self._config.init_from else "cloned_start": start or None,
            "cloning_error": algorithm.setup.clone.error,
            "expert_queries": algorithm.expert_queries,
            "cuda_graphs": sorted(algorithm.setup.graphs.replayed) or None,
            "weights_sha256": weights_sha256(weights),
        }

    def _begin_record(self) -> None:
        """Once config.yaml is there, the folder can be resumed."""
        self._recording = True
        settings = self._config.tracking
        saved = {
            "tracking.uri": settings.uri and tracking.redact(settings.uri),
            "demos.path": self._demos_path,
        }
        self._open_log(self._folder.log_file)
        self._folder.write_info(self._info)
        self._folder.write_settings(self._config.changed(saved).model_dump())
        if self._counts:
            self._tally.keep_in(self._folder.calls_file)
        if settings.enabled and settings.uri:
            self._tracker = tracking.Tracker(self._folder, settings.uri, settings.experiment)

    def _close(self, status: Status, **details: Any) -> Result:
        config, info = self._config, self._info
        result = Result(status, seed=config.seed, device=config.device, **details)
        if self._counts:
            result = replace(result, env_steps=self._tally.steps, env_resets=self._tally.resets)
        if (trainer := self._trainer) and info.device:
            result = replace(
                result,
                **info.scale(),
                steps=trainer.algorithm.steps,
                device=info.device["name"],
                train_seconds=trainer.position.seconds,
                cloning=info.cloning,
                uses_task_reward=info.uses_task_reward,
            )
        if status == "finished":
            rows, longer = (
                self._folder.read_metrics(),
                2 * ((config.env.robot and config.total_steps) or result.steps),
            )
            command = f"{resume_command(self._folder.path)} total_steps={longer}"
            result = replace(result, advice=advice(result, rows, command, info.clone_search))
        if not self._recording and self._folder.holds_run():
            if info.clone_search.tried and not info.device:
                with recording("the record", self._folder.path):
                    self._folder.write_info(info)
            return result  # a resume that never began leaves the rest alone
        # A run that has failed has given its one message.
        quietly = suppress(RunError) if status == "failed" else nullcontext()
        with quietly, recording("the result", self._folder.path):
            if not self._recording:
                self._begin_record()
            if self._tracker:
                return self._tracker.finish(result)
            self._folder.write_result(result)
        return result
