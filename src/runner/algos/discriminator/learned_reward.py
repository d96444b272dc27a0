"""A discriminator's reward, apart from the run that learned it."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import torch
from torch import Tensor, nn

from runner.algos.discriminator.networks import IMAGE_FEATURES, Scorer, Shape, absorb, as_inputs
from runner.config.schema import Section
from runner.data.encoder import Encoder
from runner.data.transitions import Transitions
from runner.envs.spaces import ObservationCodec
from runner.nn.residual import Residual

# From the logit. log D − log(1 − D) is the logit itself, and −log(1 − D) is its softplus.
REWARDS: dict[str, Callable[[Tensor], Tensor]] = {
    "logit": lambda logit: logit,
    "positive": nn.functional.softplus,
}
Reads = Literal["s", "s,a", "s,s'"]


def reward_of(logits: Tensor, kind: str, limit: float | None) -> Tensor:
    return REWARDS[kind](logits.clamp(-limit, limit) if limit else logits)


class RewardForm(Section):
    reads: Reads
    network: Shape
    kind: str  # a key of REWARDS
    clip: float | None
    absorbing_state: Literal["last", "shared"]
    absorbing_weight: float  # a termination earns this many times that state's reward


class LearnedReward(nn.Module):
    """GAIL's reward, or AIRL's g without the shaping term. `saved` is what a checkpoint holds."""

    def __init__(self, saved: Mapping[str, Any], encoder: Encoder) -> None:
        super().__init__()
        self.form, codec = RewardForm.model_validate(saved["form"]), encoder.observations
        states = self.form.reads.count("s")
        size = states * codec.size + self.form.reads.count("a") * encoder.actions.size
        self.scorer = Scorer(size, states * list(codec.image_shapes.values()), self.form.network)
        self.scorer.requires_grad_(False).load_state_dict(saved["weights"])
        self.residual = (stored := saved.get("residual")) and Residual(stored, torch.device("cpu"))

    def forward(self, batch: Transitions) -> Tensor:
        """`batch` has actions, even if the scorer reads residuals."""
        form, residual = self.form, self.residual
        action = residual(batch.obs.vector, batch.action) if residual else batch.action
        states = [batch.obs, batch.next_obs][: form.reads.count("s")]
        vectors = [state.vector for state in states] + [action] * form.reads.count("a")
        inputs = as_inputs(vectors, *states)
        rewards = ending = reward_of(self.scorer(inputs), form.kind, form.clip)
        if form.absorbing_state == "shared":
            first = [x[:1] for x in inputs]
            absorbing = absorb(first, torch.ones_like(batch.terminated[:1], dtype=torch.bool))
            ending = reward_of(self.scorer(absorbing), form.kind, form.clip)
        return rewards + form.absorbing_weight * batch.terminated * ending


def saved_reward(form: RewardForm, scorer: Scorer, residual: Residual | None) -> dict[str, Any]:
    saved = {"form": form.model_dump(), "weights": dict(scorer.state_dict())}
    return saved | ({"residual": dict(residual.state_dict())} if residual else {})


def reordered_reward(
    saved: Mapping[str, Any], old: ObservationCodec, new: ObservationCodec
) -> dict[str, Any]:
    """The same reward, for observations whose parts come in the order of `new`."""
    weights, states = dict(saved["weights"]), range(saved["form"]["reads"].count("s"))
    vectors = [state * old.size + column for state in states for column in new.columns_in(old)]
    keys = list(old.image_shapes)
    cnns = [state * len(keys) + keys.index(key) for state in states for key in new.image_shapes]
    # The first layer reads the vectors, the action and the flag, and then each CNN's features.
    first = weights["mlp.0.weight"]
    end = first.shape[1] - len(cnns) * IMAGE_FEATURES
    features = [end + cnn * IMAGE_FEATURES + i for cnn in cnns for i in range(IMAGE_FEATURES)]
    weights["mlp.0.weight"] = first[:, [*vectors, *range(len(vectors), end), *features]]
    for name, tensor in saved["weights"].items():
        kind, number, rest = name.split(".", 2)
        if kind == "cnns":
            weights[f"cnns.{cnns.index(int(number))}.{rest}"] = tensor
    if residual := saved.get("residual"):
        moved = {k: v[:, new.columns_in(old)] for k, v in residual.items() if v.dim() == 2}
        saved = {**saved, "residual": residual | moved}
    return {**saved, "weights": weights}
