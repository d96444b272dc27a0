"""One run, from its settings to its result. `Experiment._perform` is the whole story."""

import logging
import secrets
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, chdir, closing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from runner import tracking
from runner.config.paths import anchored
from runner.config.schema import DESCRIPTIVE, EARLIER_RUNS, RunConfig, Source
from runner.devices.determinism import determinism, flags_in_force
from runner.devices.generators import own_generators
from runner.devices.resolve import resolve_device
from runner.devices.threads import default_threads, threads
from runner.envs.factory import Env, EnvFactory
from runner.envs.instances import Instances
from runner.envs.pool import Step
from runner.envs.probe import load_probe, save_probe, take_probe
from runner.errors import InputError, RunError
from runner.learners.export.policy_file import save_policy, weights_sha256
from runner.learners.export.starting_policy import load_actor
from runner.runs import provenance
from runner.runs.checkpoints import Checkpoints
from runner.runs.disk import recording
from runner.runs.folder import Result, RunFolder, Status, run_name
from runner.runs.summary import resume_command
from runner.runs.verdict import advice
from runner.system.console import run_log
from runner.system.signals import Hung, Interrupted, StopRequest
from runner.training.build import (
    automatic_device,
    build_algorithm,
    data_sha256,
    load_demonstrations,
)
from runner.training.callbacks import Callback, Callbacks
from runner.training.checks import check_reward, checked_task
from runner.training.judging import Judge
from runner.training.loop import Trainer
from runner.training.normalisation import run_normaliser
from runner.training.progress import RunProgress
from runner.training.resuming import (
    READING,
    baseline_settings,
    check_not_below,
    check_nothing_is_lost,
    check_same_demonstrations,
    forget_earlier_reading,
    moved_paths,
    resumed_config,
    warn_of_job_settings,
    warn_of_new_conditions,
)
from runner.training.reuse import inheritance

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Launch:
    """What a run is given besides its settings."""

    stop: StopRequest
    name: str | None = None  # what sets a job apart in its sweep
    overrides: Sequence[str] = ()  # as typed, for the record
    sweep: Mapping[str, Any] | None = None  # "path" and "parent_run_id"
    source: Source = field(default_factory=Source)
    callbacks: Sequence[Callback] = ()  # besides those that the settings name
    progress_bar: bool = True
    env_function: Callable[..., Env] | None = None  # in place of env.id
    demo_arrays: Any = None  # in place of demos.path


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
        config = config.changed(
            {"seed": seed, "tracking.uri": uri or config.tracking.uri} | earlier
        )
        info = {
            "name": run_name(config.name, launch.name) or _made_up_name(config),
            "overrides": [tracking.redact(word) for word in launch.overrides],
            "sweep": launch.sweep,
            "source": launch.source.model_dump(),
        }
        return Experiment(config, folder, launch, info).run()


def resume(folder: RunFolder, changes: Mapping[str, Any], launch: Launch) -> Result:
    """Go on from the last checkpoint. `changes` has dotted keys."""
    with folder.locked():
        saved, changes = folder.read_config(), dict(changes)
        reread = changes.pop("reread", False) is True
        config = resumed_config(saved, {**moved_paths(saved, folder.path, changes), **changes})
        check_not_below(config.total_steps, folder)
        info = {"baseline_settings": baseline_settings(saved)} | folder.read_info()
        if reread:
            forget_earlier_reading(info)
        if config.name != saved.name:
            info["name"] = run_name(config.name, launch.name) or _made_up_name(config)
        result = folder.read_result()
        if result and result.status == "finished" and result.steps >= config.total_steps:
            log.warning(f"{folder.path} has already finished. To train on, raise total_steps.")
            return _described_anew(folder, saved, config, info, result)
        check_nothing_is_lost(folder)
        warn_of_job_settings(folder.read_source(), launch.source)
        return Experiment(config, folder, launch, info).run()


def _described_anew(
    folder: RunFolder, saved: RunConfig, config: RunConfig, info: dict[str, Any], result: Result
) -> Result:
    """A finished run still takes a new name, tags and notes."""
    described = saved.changed({key: getattr(config, key) for key in DESCRIPTIVE})
    if described == saved:
        return result
    with recording("the record", folder.path):
        folder.write_info(info)
        folder.write_config(described)
    log.info("Its name, tags and notes are updated.")
    if (store := config.tracking).enabled and store.uri:
        return tracking.Tracker(folder, store.uri, store.experiment).finish(result)
    return result


def _made_up_name(config: RunConfig) -> str:
    parts = config.algo.name, config.learner.name, config.env.id.removesuffix("()")
    return f"{'-'.join(parts)}-s{config.seed}-{secrets.token_hex(3)}"


class Experiment:
    def __init__(
        self, config: RunConfig, folder: RunFolder, launch: Launch, info: dict[str, Any]
    ) -> None:
        assert config.seed is not None
        self._config, self._seed, self._folder, self._launch = config, config.seed, folder, launch
        self._info, self._demos_path = info, anchored(config.demos.path)
        self._figures: dict[str, Any] = {"device": config.device}
        self._trainer: Trainer | None = None
        self._tracker: tracking.Tracker | None = None
        self._recording = False

    def run(self) -> Result:
        stop = self._launch.stop
        with run_log() as self._open_log, stop.guarded(), suppress(Hung), ExitStack() as resources:
            result = self._outcome(resources)  # it stands, even if closing an environment hangs
        return result

    def _outcome(self, resources: ExitStack) -> Result:
        try:
            self._perform(resources)
        except InputError:
            raise
        except (Interrupted, KeyboardInterrupt) as error:
            if isinstance(error, Hung):
                log.warning("The environment did not answer, so its episode was abandoned.")
            return self._close("interrupted", signal=int(self._launch.stop.signal or signal.SIGINT))
        except (Exception, SystemExit) as error:
            known = isinstance(error, RunError)
            message = tracking.redact(str(error) if known else f"{type(error).__name__}: {error}")
            log.error(message, exc_info=not known)
            return self._close("failed", error=message)
        return self._close("finished")

    def _perform(self, resources: ExitStack) -> None:
        config, seed, folder, launch = self._config, self._seed, self._folder, self._launch

        # Device and seeds. Whatever is changed in the process is put back at the end.
        resources.enter_context(determinism(config.determinism))
        choice = resolve_device("cpu" if config.device == "auto" else config.device)
        resources.enter_context(own_generators(seed, choice.device))

        git = provenance.git_state()
        if "chdir" in launch.source.hydra_job:
            config = config.changed({"demos.path": self._demos_path})
            resources.enter_context(chdir(folder.path))

        # Environments and demonstrations.
        factory = EnvFactory(config.env, launch.env_function)
        instances = resources.enter_context(closing(Instances(factory)))
        task = checked_task(config, instances, seed, choice.device)
        checkpoint = Checkpoints(folder.checkpoints).load_latest()
        config, task, policy, stored = inheritance(config, task, checkpoint)
        if policy is not None:
            self._config = config
        if probed := checkpoint is not None and folder.probe_file.exists():
            probe: Step | None = load_probe(folder.probe_file)
        else:
            probe = take_probe(instances, task, seed, config.algo.learns_from_probe())
        task = replace(task, probe=probe)
        if config.device == "auto":  # only now is the network's size known
            choice = automatic_device(config, task, self._info.get("device", {}).get("name"))
            resources.enter_context(own_generators(seed, choice.device))
        device, self._figures["device"] = choice.device, choice.name
        callbacks = Callbacks(config.callbacks, launch.callbacks, seed, device)
        # On a resume, the hash settles which action goes with which row.
        settled = "demos_sha256" in self._info and not config.demos.actions
        reading = config.changed({"demos.actions": "current"}) if settled else config
        demos = load_demonstrations(reading, task, seed, device, launch.demo_arrays)
        demos_sha256 = None if demos is None else demos.sha256()
        check_same_demonstrations(self._info, demos_sha256, config)
        if demos is not None and config.demos.subsample > 1 and "data_sha256" not in self._info:
            self._info["data_sha256"] = data_sha256(reading, task, device, launch.demo_arrays)
        imitated = demos if config.algo.needs() else None

        # Learner and algorithm. Initial weights must not depend on the number of threads.
        reward = stored["reward"] if stored and config.reward_from else None
        normaliser = run_normaliser(stored, task, imitated, device)
        with threads(1):
            algorithm = build_algorithm(config, task, normaliser, imitated, device, reward)
        learner = algorithm.learner
        if policy is not None:
            load_actor(learner, policy)
        check_reward(task, learner.objective.uses_task_reward or config.policy.select == "return")
        count = config.threads or default_threads(learner.work(), device)
        resources.enter_context(threads(count))
        envs = resources.enter_context(instances.pool(config.env.n_envs))
        judge = Judge(config, algorithm, instances, task, demos, launch.stop.check)
        resources.callback(judge.close)
        del demos, imitated  # all that is needed of them is on the device or with the judge
        trainer = Trainer(config, algorithm, envs, judge, folder, launch.stop, callbacks)

        # The score's scale, and the point that training goes on from.
        same_evaluation = self._info.get("baseline_settings") == baseline_settings(config)
        self._info |= judge.set_scale(self._info)
        if checkpoint is not None:
            trainer.restore(checkpoint)
            log.info(f"Resuming from step {algorithm.steps:,}.")
            if not same_evaluation:
                trainer.forget_evaluation()
        else:
            trainer.start()
            if folder.holds_run():
                log.info("The run has no checkpoint, so it starts over.")
        del checkpoint, stored

        # The input is sound, and only now does the folder change.
        log.info(f"Run {self._info['name']} in {folder.path}")
        log.info(f"Device: {choice.name} ({choice.reason}). Threads: {count}.")
        for line in (*learner.remarks(), *judge.remarks()):
            log.info(line)
        conditions = {
            "device": {"name": choice.name, "reason": choice.reason},
            "threads": count,
            "determinism": flags_in_force(),
            "update": learner.path.name,
            "cuda_graph": learner.path.graphed,
            "step_unit": algorithm.step_unit,
            "demos_sha256": demos_sha256,
            "demos_reading": READING,
            "cloning": algorithm.clones,
            "uses_task_reward": learner.objective.uses_task_reward,
            **judge.expert,
            "env_function": task.fingerprint,
            "versions": provenance.versions(),
            "git": git,
            "hardware": provenance.hardware(device),
        }
        warn_of_new_conditions(self._info, conditions)
        self._info |= conditions
        self._trainer = trainer
        self._figures |= judge.expert | {
            key: self._info[key] for key in ("random_return", "cloning", "uses_task_reward")
        }
        with recording("the record", folder.path):
            folder.result_file.unlink(missing_ok=True)
            trainer.rewind_folder()
            self._begin_record()
            if judge.reference and not folder.states_file.exists():
                judge.reference.save(folder.states_file)
            if probe and not probed:
                save_probe(probe, folder.probe_file)

        steps = algorithm.steps, config.total_steps
        with RunProgress(*steps, judge.expert, launch.progress_bar) as progress:
            trainer.train(progress)

        chosen, figures, states = judge.conclude()
        weights = learner.export(chosen.weights)
        with launch.stop.saving(), recording("the policy", folder.path):
            save_policy(learner, weights, chosen.step, folder.policy_file)
            if judge.reference:
                judge.reference.save(folder.states_file, states)
        self._figures |= figures | {
            "start" if config.init_from else "cloned_start": trainer.position.cloned_start,
            "expert_queries": algorithm.expert_queries,
            "weights_sha256": weights_sha256(weights | algorithm.weights()),
        }

    def _begin_record(self) -> None:
        """config.yaml comes last: once it is there, the folder can be resumed."""
        self._recording = True
        settings = self._config.tracking
        saved = {
            "tracking.uri": settings.uri and tracking.redact(settings.uri),
            "demos.path": self._demos_path,
        }
        self._open_log(self._folder.log_file)
        self._folder.write_info(self._info)
        self._folder.write_config(self._config.changed(saved))
        if settings.enabled and settings.uri:
            self._tracker = tracking.Tracker(self._folder, settings.uri, settings.experiment)

    def _close(self, status: Status, **details: Any) -> Result:
        trainer = self._trainer
        result = Result(
            status,
            steps=trainer.algorithm.steps if trainer else 0,
            seed=self._seed,
            train_seconds=trainer.position.seconds if trainer else 0.0,
            **self._figures,
            **details,
        )
        if status == "finished":
            rows, command = self._folder.read_metrics(), resume_command(self._folder.path)
            result = replace(result, advice=advice(result, rows, command))
        if not self._recording and self._folder.holds_run():
            return result  # a resume that never began leaves the record alone
        # A run that has failed has given its one message.
        quietly = suppress(RunError) if status == "failed" else nullcontext()
        with quietly, recording("the result", self._folder.path):
            if not self._recording:
                self._begin_record()
            if self._tracker:
                return self._tracker.finish(result)
            self._folder.write_result(result)
        return result
