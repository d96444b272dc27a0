"""A run's folder as an object, and what can be done with its policy."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from runner.api.request import EnvFunction, Place, Settings, changes_of, checked_function
from runner.envs.video import prefer_offscreen_rendering
from runner.errors import InputError
from runner.runs.folder import RunFolder
from runner.runs.summary import headline, summary
from runner.sweeps.plan import SweepFolder
from runner.system import notebook
from runner.system.console import log_to_stderr
from runner.system.files import Output

if TYPE_CHECKING:
    import pandas as pd
    from stable_baselines3.common.policies import BasePolicy

    from runner.evaluation.saved_policy import Evaluation, SavedPolicy
    from runner.evaluation.saved_reward import Reward
    from runner.policy.graph_file import Exported
    from runner.policy.playing import PolicyWithMemory


class Run:
    """Any run, finished or not. It stands for its folder wherever a path is asked for.

    `result` is as it was when the run was opened: None while it trains, and after a kill.
    """

    def __init__(self, folder: Place, env: EnvFunction | None = None) -> None:
        if SweepFolder(Path(folder)).holds_sweep():
            raise InputError(f"{folder} is a sweep. Name one of the run folders in it.")
        self._stored = RunFolder.existing(Path(folder))
        self.folder, self.env = self._stored.path, env and checked_function(env)
        self.name, self.result = self._stored.read_info().name, self._stored.read_result()

    @property
    def metrics(self) -> "pd.DataFrame":
        """The rows of metrics.jsonl so far. A figure is NaN at the steps that lack it."""
        import pandas as pd

        return pd.DataFrame(self._stored.read_metrics() or {"step": []})

    def policy(self, checkpoint: bool | None = None) -> "BasePolicy | PolicyWithMemory":
        """On the CPU. `predict(observation, state, episode_start)` gives (action, state).

        The state is None unless the run has a policy.history, a policy.chunk or env=robot.
        A run that has not finished gives its latest checkpoint, unless `checkpoint` is False.
        """
        from runner.policy.playing import for_users

        with self.open_policy(checkpoint=checkpoint) as saved:
            return for_users(saved.policy)

    def evaluate(
        self,
        episodes: int | None = None,
        seed: int | None = None,
        settings: Settings | None = None,
        deterministic: bool = True,
        video: Place | None = None,
        overwrite: bool = False,
        device: str = "cpu",
        checkpoint: bool | None = None,
    ) -> "Evaluation":
        """`settings` may change the environment, as {"env.kwargs.g": 12} does.

        `video` is a .gif, .mp4 or .webm file for one more episode. A notebook plays it.
        """
        film = Output(Path(video), overwrite) if video else None
        if episodes is not None and episodes < 1:
            raise InputError(f"episodes={episodes} leaves nothing to measure. Give 1 or more.")
        if film:
            prefer_offscreen_rendering()
        with self.open_policy(settings, seed, device, checkpoint) as saved:
            if film:
                saved.film(film, deterministic)
                notebook.play(film.path)
            return saved.evaluate(episodes, deterministic)

    def export(
        self,
        out: Place,
        what: Literal["policy", "reward"] = "policy",
        overwrite: bool = False,
        checkpoint: bool | None = None,
    ) -> "Exported":
        """Write the policy, or the learned reward, as .onnx or .pt2."""
        if what not in ("policy", "reward"):
            raise InputError(f"what={what!r} cannot be exported. Choose 'policy' or 'reward'.")
        output = Output(Path(out), overwrite)
        with self.open_policy(checkpoint=checkpoint) as saved:
            return saved.export(output, what)

    def open_policy(
        self,
        settings: Settings | None = None,
        seed: int | None = None,
        device: str = "cpu",
        checkpoint: bool | None = None,
    ) -> "AbstractContextManager[SavedPolicy]":
        changes = changes_of(settings)
        from runner.evaluation.saved_policy import open_policy

        log_to_stderr()
        return open_policy(self.folder, device, seed, self.env, checkpoint, changes)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        return summary(self.result, self.folder) if self.result else repr(self)

    def __repr__(self) -> str:
        state = (self.result.status, headline(vars(self.result))) if self.result else ["unfinished"]
        return f"<Run in {self.folder}: {', '.join(filter(None, state))}>"

    def _repr_html_(self) -> str:
        from runner.reports.page import render_run

        return render_run(self.folder)


def load(folder: Place, env: EnvFunction | None = None) -> Run:
    """Open a run, and change nothing. Give `env` to play one that was trained on a function."""
    return Run(folder, env or (folder.env if isinstance(folder, Run) else None))


def load_reward(run: Place) -> "Reward":
    """The reward that a run of AIRL or GAIL learned, as of its latest checkpoint."""
    from runner.evaluation.saved_reward import Reward, reward_checkpoint

    return Reward(reward_checkpoint(Path(run)))


def evaluate(run: Place, *arguments: Any, **keywords: Any) -> "Evaluation":
    """`Run.evaluate`, for a Run or a folder."""
    return load(run).evaluate(*arguments, **keywords)


def export(run: Place, *arguments: Any, **keywords: Any) -> "Exported":
    """`Run.export`, for a Run or a folder."""
    return load(run).export(*arguments, **keywords)
