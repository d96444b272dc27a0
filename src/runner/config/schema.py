"""The typed schema of a run. The defaults, and what each key means, are in conf/."""

import copy
import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import pydantic
from pydantic import BeforeValidator, Field, ValidationInfo, field_serializer, field_validator

from runner.errors import InputError

# The sections whose `_target_` names a class, which brings the section's schema.
PLUGINS = ("algo", "learner")

# They describe a run, and change nothing in it.
DESCRIPTIVE = ("name", "tags", "notes")
_RESERVED_TAGS = ("mlflow.", "runner.", "result.", "config.")

# The settings that name an earlier run. Once there is a checkpoint, it is no longer needed.
EARLIER_RUNS = ("init_from", "reward_from")

# On resume. The demonstrations may move, come in another format, or gain episodes.
MAY_CHANGE = (
    *("total_steps", "device", "threads", "learner.cuda_graph", "learner.fast", "env.subprocess"),
    *("demos.path", "demos.keys", "demos.time_axis", "demos.ends", "demos.actions", "demos.repair"),
    "algo.expert",
    *("eval", "checkpoint", "log", "tracking", "callbacks", *DESCRIPTIVE),
)


def _no_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it must be an integer")
    return value


def _as_text(value: Any) -> Any:
    """YAML and Python give numbers where the command line gives their digits."""
    return str(value) if isinstance(value, int | float) else value


Text = Annotated[str, BeforeValidator(_as_text)]
CountOrZero = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_no_booleans)]
Count = Annotated[int, Field(ge=1, lt=2**63), BeforeValidator(_no_booleans)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Proportion = Annotated[float, Field(gt=0, le=1)]
Activation = Literal["relu", "tanh"]
Layers = Annotated[list[Count], Field(min_length=1)]


class Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True
    )


class WrapperConfig(Section):
    name: str
    kwargs: dict[str, Any] = {}


_BARE_NAME = BeforeValidator(lambda item: {"name": item} if isinstance(item, str) else item)


class EnvConfig(Section):
    id: str
    kwargs: dict[str, Any]
    wrappers: list[Annotated[WrapperConfig, _BARE_NAME]]
    n_envs: Count
    subprocess: bool
    vector: bool
    instances: Count | None
    probe_steps: CountOrZero
    robot: bool
    action_range: Positive | None
    action_change: Positive | None
    untrained_start: bool

    def model_post_init(self, _: object) -> None:
        if self.vector and (self.robot or self.subprocess):
            raise InputError(
                "A batched simulator steps all its copies itself, so env.vector does not go with "
                "env.subprocess or env=robot. Leave one of them out."
            )
        if self.robot and (self.instances != 1 or self.probe_steps):
            raise InputError(
                "A robot exists once and gets no random action, so it needs env.instances=1 and "
                "env.probe_steps=0. env=robot sets both."
            )

    @field_validator("instances")
    @classmethod
    def _enough_instances(cls, value: int | None, info: ValidationInfo) -> int | None:
        n_envs = info.data.get("n_envs", 1)
        if value is not None and n_envs > most_n_envs(value) and not info.data.get("vector"):
            raise ValueError(f"env.n_envs={n_envs} and evaluation need more, unless you lower that")
        return value


def most_n_envs(instances: int) -> int:
    """Evaluation keeps an instance to itself, unless there is only one."""
    return max(1, instances - 1)


class DemosConfig(Section):
    path: str | Annotated[list[str], Field(min_length=1)] | None
    episodes: Count | None
    subsample: Count
    keys: dict[str, str | int | list[str | int] | None]
    ends: Literal["terminated", "truncated"] | None
    time_axis: Literal[0, 1] | None
    actions: Literal["current", "previous"] | None
    min_return: float | None
    only_successful: bool
    repair: bool


class PluginSettings(Section):
    target: str = Field(alias="_target_")
    name: str


class AlgorithmSettings(PluginSettings):
    trains_on_given_reward: ClassVar[bool] = False  # so that reward_from can replace it

    def needs(self) -> set[str]:
        """The fields that the demonstrations must have. With none, they only scale the score."""
        return {"observations", "actions"}

    def cloning_steps(self, total_steps: int) -> int | Literal["auto"]:
        """Of cloning alone. If there are any, held-out demonstrations choose how to clone."""
        return 0

    def resolved(self, cloning_steps: int, cloning_weight: float) -> Self:
        """With those numbers where the settings say auto."""
        return self

    def learns_from_probe(self) -> bool:
        """Whether it needs all of `task.probe`, which otherwise leaves the images out."""
        return False

    def check_learner(self, learner: "LearnerSettings") -> None:
        """Raise InputError if the algorithm makes no sense with that learner."""


USUAL_LAYERS = 64, 64


def guiding_steps(action_size: int) -> int:
    """Until new critics can guide an actor. More actions take more data to tell their effects."""
    return 2500 * max(action_size, 2) ** 2


class LearnerSettings(PluginSettings):
    critic_key: ClassVar[str] = "vf"  # SB3's name for the critic in net_arch

    net_arch: Layers | dict[str, Layers] | Literal["auto"]
    clone_search: bool = True
    activation_fn: Activation
    image_encoder: Literal["auto", "frozen", "shared", "separate"] = "auto"
    features_extractor_class: str | None
    features_extractor_kwargs: dict[str, Any]
    learning_rate: Positive
    lr_decay: Fraction
    critic_warmup: Fraction | None
    batch_size: Annotated[int, Field(ge=2)]
    gamma: Annotated[float, Field(ge=0, lt=1)]
    fast: bool
    cuda_graph: bool = True

    def layers(self, network: str = "pi") -> list[int]:
        """Of the actor, or of the `critic_key`. Under auto, cloning may choose a larger actor."""
        sizes = USUAL_LAYERS if self.net_arch == "auto" else self.net_arch
        return list(sizes[network] if isinstance(sizes, dict) else sizes)

    def with_actor(self, layers: Sequence[int]) -> Self:
        pair = {"pi": list(layers), self.critic_key: self.layers(self.critic_key)}
        sizes = pair["pi"] if pair["pi"] == pair[self.critic_key] else pair
        return self.model_copy(update={"net_arch": sizes})

    def for_chunks(self, size: int) -> Self:
        """The settings speak of the environment's steps, and a learner of whole chunks."""
        return self.model_copy(update={"gamma": self.gamma**size})

    def rate_factor(self, step: int, total_steps: int) -> float:
        """It falls from 1 to 0 over the last `lr_decay` of the steps."""
        left, decay_steps = total_steps - step, self.lr_decay * total_steps
        return left / decay_steps if left < decay_steps else 1.0

    def warmup_steps(self, total_steps: int, action_size: int) -> float:
        """In which only the critics are trained, under init_from."""
        if self.critic_warmup is None:
            return min(total_steps / 10, 0.3 * guiding_steps(action_size))
        return self.critic_warmup * total_steps

    @property
    def round_length(self) -> int:
        """The steps of each environment between two rounds of updates."""
        return 1

    def expert_rows(self, offline: bool = False) -> int:
        """How many of a batch's transitions are the expert's, if the objective offers those."""
        return 0

    def sb3_arguments(self, sb3_class: str) -> dict[str, Any]:
        """Of the SB3 model in policy.zip, besides its networks."""
        return {}

    @field_validator("net_arch")
    @classmethod
    def _actor_and_critic(cls, value: Any) -> Any:
        if isinstance(value, dict) and set(value) != {"pi", cls.critic_key}:
            raise ValueError(f"it must be a list, or have the keys pi and {cls.critic_key}")
        return value


class EvalConfig(Section):
    every: CountOrZero | None
    episodes: CountOrZero
    interim_episodes: Count | None
    max_episode_steps: Count
    random_return: float | None


class PolicyConfig(Section):
    history: Annotated[Count, Field(le=100)]
    chunk: Annotated[Count, Field(le=1000)]
    select: Literal["auto", "success", "closest", "return", "last"]
    every: Count | None
    share: Annotated[float, Field(ge=0, lt=1)]
    episodes: Count | None


class CheckpointConfig(Section):
    every: CountOrZero | None
    keep: Count | None


class LogConfig(Section):
    every: Count


class TrackingConfig(Section):
    enabled: bool
    uri: str | None
    experiment: Annotated[str, Field(min_length=1)]


class CommonConfig(Section):
    """The settings that can be checked without importing the algorithm and the learner."""

    name: Annotated[Text, Field(min_length=1, max_length=120)] | None
    tags: dict[str, Text]
    notes: Text | None
    env: EnvConfig
    demos: DemosConfig
    device: Annotated[str, Field(pattern=r"^(auto|cpu|simulated|cuda(:\d+)?)$")]
    determinism: Literal["seeded", "strict", "fast"]
    seed: Annotated[int, Field(ge=0, lt=2**32)] | None
    total_steps: Count
    threads: Annotated[int, Field(ge=1, le=4096)] | None
    eval: EvalConfig
    policy: PolicyConfig
    checkpoint: CheckpointConfig
    log: LogConfig
    tracking: TrackingConfig
    init_from: str | None
    reward_from: str | None
    callbacks: list[str]

    @field_validator("tags", mode="before")
    @classmethod
    def _flat_tags(cls, tags: Any) -> Any:
        """A key may hold dots, and null removes a tag."""
        if not isinstance(tags, Mapping):
            return tags
        flat = {key: value for key, value in flatten(tags).items() if value not in (None, {})}
        if any(key.startswith(_RESERVED_TAGS) for key in flat):
            raise ValueError(
                f"keys that begin with {', '.join(_RESERVED_TAGS)} are taken in MLflow"
            )
        return flat

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A checked copy in which the dotted keys of `changes` have new values."""
        values = with_changes(self.model_dump(), changes)
        for group in values.keys() & PLUGINS:
            values[group] = validate(type(getattr(self, group)), values[group], f"{group}.")
        return validate(type(self), values)


class RunConfig(CommonConfig):
    algo: AlgorithmSettings
    learner: LearnerSettings

    @field_serializer(*PLUGINS)
    def _with_own_fields(self, settings: PluginSettings) -> dict[str, Any]:
        return settings.model_dump(mode="json")

    def model_post_init(self, _: object) -> None:
        self.algo.check_learner(self.learner)
        if self.env.vector and self.policy.chunk > 1:
            raise InputError(
                "policy.chunk needs copies that can wait for each other, and those of a batched "
                "simulator cannot. Leave out policy.chunk or env.vector."
            )
        if self.reward_from and not self.algo.trains_on_given_reward:
            raise InputError(
                f"reward_from gives the learner a reward, and algo={self.algo.name} does not take "
                "one. Add algo=rl, or leave reward_from out."
            )

    def check_demos_path(self) -> None:
        if self.demos.path is None and self.algo.needs():
            raise InputError(
                f"algo={self.algo.name} needs demonstrations of {self.env.id}. "
                "Set demos.path=FILE, or make some with algo=rl and `record`."
            )


class Source(Section):
    """Where a run's settings came from, so that a resume can find what they name."""

    launch_folder: str | None = None
    config_dirs: list[str] = []
    choices: dict[str, str | None] = {}  # the options of algo and learner
    hydra_job: list[str] = []  # the keys of hydra.job that were in force, without their values


Checked = TypeVar("Checked", bound=Section)


def validate(schema: type[Checked], values: Any, prefix: str = "", **context: int) -> Checked:
    """`context` has what the defaults of some counts follow from."""
    try:
        return schema.model_validate(values, context=context)
    except pydantic.ValidationError as error:
        problems: dict[str, str] = {}
        for problem in error.errors():
            problems.setdefault(*_explain(problem, schema, values, prefix))
        raise InputError(" ".join(problems.values())) from None


def with_changes(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    values = copy.deepcopy(dict(values))
    for key, value in changes.items():
        *parents, leaf = key.split(".")
        section = values
        for parent in parents:
            if not isinstance(section.get(parent), dict):
                section[parent] = {}
            section = section[parent]
        section[leaf] = value
    return values


def within(key: str, sections: Iterable[str]) -> bool:
    """Whether `key` is one of `sections` or lies below one."""
    return any(key == section or key.startswith(f"{section}.") for section in sections)


def did_you_mean(key: str, known: Iterable[str], prefix: str = "") -> str:
    close = difflib.get_close_matches(key, list(known), 1)
    return f"Did you mean {prefix}{close[0]}? " if close else ""


def flatten(
    values: Mapping[str, Any], prefix: str = "", whole: Sequence[str] = ()
) -> dict[str, Any]:
    """Nested settings under the dotted keys that the command line uses, except below `whole`."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping) and value and not within(f"{prefix}{key}", whole):
            flat |= flatten(value, f"{prefix}{key}.", whole)
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _explain(problem: Any, schema: Any, values: Any, prefix: str) -> tuple[str, str]:
    """The key that a problem is about, and its message."""
    key = prefix.rstrip(".")
    known: dict[str, Any] = {}
    for part in problem["loc"]:
        # Locations also hold the names of union members, which are no part of a key.
        if isinstance(values, Mapping) and (part in values or problem["type"] == "missing"):
            known, prefix = getattr(schema, "model_fields", {}), key and f"{key}."
            key, values = f"{prefix}{part}", values.get(part)
            schema = getattr(known.get(part), "annotation", None)
    if problem["type"] == "extra_forbidden":
        hint = did_you_mean(str(part), known, prefix) or "Remove it. "
        return key, f"{key} is not a setting. {hint}`--cfg job` lists the settings."
    if problem["type"] == "missing":
        return key, f"{key} is missing. Give it a value."
    rule = problem["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    return key, f"{key}={problem['input']!r} is not allowed: {rule}. Set {key} to such a value."
