"""What result.json and run.json hold. A figure that a run did not get as far as is None."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

from pydantic import ConfigDict, with_config

from runner.config.schema import Source

FORMAT_VERSION = 1

Status = Literal["finished", "failed", "interrupted"]

# The field of a Scale that holds the expert's value of each of the policy's figures.
EXPERT_FIGURES = {
    "return_mean": "expert_return",
    "expert_distance": "expert_own_distance",
    "episode_length": "expert_episode_length",
    "terminated_share": "expert_terminated_share",
    "success_rate": "expert_success_rate",
}


@with_config(ConfigDict(allow_inf_nan=False))
@dataclass(frozen=True, kw_only=True)
class Figures:
    """Of a policy."""

    return_mean: float | None = None
    return_std: float | None = None
    score: float | None = None
    expert_distance: float | None = None
    episode_length: float | None = None
    terminated_share: float | None = None
    success_rate: float | None = None


@with_config(ConfigDict(allow_inf_nan=False))
@dataclass(frozen=True, kw_only=True)
class Scale:
    """What those are compared with."""

    random_return: float | None = None
    expert_return: float | None = None
    expert_own_distance: float | None = None
    expert_episode_length: float | None = None
    expert_terminated_share: float | None = None
    expert_success_rate: float | None = None

    def experts(self) -> dict[str, float | None]:
        """Under the names of the policy's figures."""
        return {name: getattr(self, own) for name, own in EXPERT_FIGURES.items()}

    def scale(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(Scale)}


@dataclass(frozen=True)
class Result(Scale, Figures):
    """result.json. The figures are those of the saved policy."""

    status: Status
    steps: int = 0
    seed: int | None = None
    device: str | None = None
    train_seconds: float = 0.0
    weights_sha256: str | None = None
    mlflow_run_id: str | None = None
    error: str | None = None
    signal: int | None = None
    format_version: int = FORMAT_VERSION
    policy_step: int | None = None  # the step of training that policy.zip is from
    selection_steps: int | None = None  # environment steps that served only to choose it
    env_steps: int | None = None  # all that the environments took, for any reason, across resumes
    env_resets: int | None = None
    eval_episodes: int | None = None  # that the figures are from
    selected_by: str | None = None  # what chose it: success, closest, return or last
    cloning: bool | None = None  # whether the policy was trained on the expert's actions
    success_interval: tuple[float, float] | None = None  # Wilson's 95% interval
    cloning_error: float | None = None  # of the chosen clone, on held-out demonstrations
    cloned_start: dict[str, float] | None = None  # the policy's figures before its first step
    start: dict[str, float] | None = None  # the figures of the policy in init_from
    uses_task_reward: bool | None = None  # whether training read the environment's reward
    expert_queries: int | None = None  # actions that an expert was asked for, as in DAgger
    cuda_graphs: list[str] | None = None  # the updates that were replayed as CUDA graphs
    advice: list[str] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        if self.signal is not None:
            return 128 + self.signal
        return 0 if self.status == "finished" else 1


@dataclass(frozen=True, kw_only=True)
class Baselines(Scale):
    """All that an evaluation needs in order to give a score."""

    baseline_settings: dict[str, Any] | None = None  # under which `random_return` was measured
    expert_longest: int | None = None  # the steps of the expert's longest episode,
    expert_timed_out: bool = False  # and whether a limit ended that one
    zero_is_a_return: bool = True  # so that an episode with nothing but zeros has a result


@dataclass(frozen=True)
class Clone:
    """A way to clone the demonstrations."""

    net_arch: tuple[int, ...]  # the actor's hidden layers
    steps: int
    sparsity: float = 0.0  # the weight of a group lasso on the first layer
    scaling: Literal["standardised", "centred"] = "standardised"  # of the observations
    history: int | None = None  # only in a trial of whether one would help
    robust: float = 0.0  # the scale of a robust loss; 0 is the usual one
    dropout: float = 0.0  # the share of hidden units that each sample goes without
    residual: bool = False  # whether the actor gives residuals, which are then the error's units
    error: float | None = field(default=None, compare=False)  # on held-out transitions,
    whole_episodes: bool = field(default=True, compare=False)  # which are those, or else stretches
    seconds: float = field(default=0.0, compare=False)  # that measuring it took


@dataclass(frozen=True)
class CloneSearch:
    demos_sha256: str | None = None
    tried: list[Clone] = field(default_factory=list)
    chosen: Clone | None = None


@dataclass(frozen=True)
class Addition:
    """Demonstrations that a resume added."""

    step: int
    episodes: int
    demos_sha256_before: str | None


@dataclass(frozen=True, kw_only=True)
class RunInfo(Baselines):
    """run.json: how the run was started, and under which conditions it last trained."""

    format_version: int = FORMAT_VERSION
    name: str = ""
    overrides: list[str] = field(default_factory=list)  # as typed
    sweep: dict[str, Any] | None = None  # its "path" and "parent_run_id"
    source: Source = field(default_factory=Source)
    refusal: str | None = None  # the error, if it was bad input that failed a sweep's job
    device: dict[str, str] | None = None  # its "name" and "reason"; None until training begins
    threads: int | None = None
    determinism: dict[str, Any] | None = None
    update: str | None = None
    cuda_graph: bool | None = None
    step_unit: str | None = None
    cloning: bool | None = None
    clone_search: CloneSearch = field(default_factory=CloneSearch)
    uses_task_reward: bool | None = None
    demos_sha256: str | None = None
    data_sha256: str | None = None  # of subsampled demonstrations, the same for every seed
    demos_reading: int | None = None  # the version of the reader that gave those two
    demos_added: list[Addition] = field(default_factory=list)
    most_env_steps: int | None = None  # as the run announced
    env_function: str | None = None
    versions: dict[str, str | None] | None = None
    git: dict[str, Any] | None = None
    hardware: dict[str, Any] | None = None
