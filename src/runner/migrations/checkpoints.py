"""An earlier checkpoint as one of today, in which an optimiser's moments have names.

Format 1 had three kinds of optimiser state: torch's own, lists of tensors, and one vector in which
each layer was a matrix (out, in + 1) with the bias as its last column.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

Layer = Sequence[str]
State = dict[str, Any]
_MOMENTS = {"means": "exp_avg", "squares": "exp_avg_sq"}  # with torch's names for them


def upgraded(checkpoint: State, algorithm: Any) -> State:
    """`algorithm` is the one that is to load it."""
    state = checkpoint["algorithm"]
    if checkpoint["format_version"] == 1:
        state = _from_format_1(state, algorithm)
    state = state | {"learner": {"further_steps": 0, "trusted": None, "owed": 0} | state["learner"]}
    # An expert that is asked for actions may have no hash yet. The present one is then trusted.
    experts = {name: part for name, part in vars(algorithm).items() if hasattr(part, "sha256")}
    state = {name: expert.state_dict() for name, expert in experts.items()} | state
    position = {key: value for key, value in checkpoint["position"].items() if key != "evaluation"}
    selector = checkpoint.get("selector") and _with_successes(checkpoint["selector"])
    parts = {"algorithm": state, "position": position, "selector": selector}
    return {"trials": None} | checkpoint | parts


def _with_successes(selector: State) -> State:
    """Candidates that were measured by their distance alone."""
    best, start = selector["best"], selector["cloned"]
    best, start = [{"success": 0.0} | each for each in best], start and {"success": 0.0} | start
    return {"saw_flags": False, "final": None} | selector | {"best": best, "cloned": start}


def _from_format_1(state: State, algorithm: Any) -> State:
    learner, policy = state["learner"], algorithm.learner.model.policy
    actor = getattr(policy, "actor", policy)
    if actor is policy:
        learner = learner | {"updater": _ppo(learner["updater"], policy)}
    else:
        average = dict(zip(_names(actor), learner["actor_average"], strict=True))
        updater = _sac(learner["updater"], algorithm.learner)
        learner = {"expert_reward": torch.zeros(())} | learner
        learner |= {"updater": updater, "actor_average": average}
    state = state | {"learner": learner}
    if "adam" in state:  # of algo=bc
        cloned = [name for name in _names(actor) if "value_net" not in name]
        state["adam"] = _from_list(state["adam"], actor, cloned)
    if saved := state.get("discriminator"):
        network, adam = algorithm.discriminator.network, saved["adam"]
        if len(adam["means"]) == 1:
            adam = _from_vector(adam, network, _layers(network, "scorer"))
        else:
            adam = _from_list(adam, network, _names(network))
        state["discriminator"] = saved | {"adam": adam}
    return state


def _sac(saved: State, learner: Any) -> State:
    actor, critic = learner.model.actor, learner.model.critic
    if "optimisers" in saved:
        temperature = nn.ParameterDict({"log_alpha": torch.zeros(1)})
        optimisers: list[State] = [*saved["optimisers"], {"state": {}}]  # a fixed α had none
        adams = list(map(_from_torch, optimisers, (actor, critic, temperature)))
    else:
        old = saved["actor_adam"]  # log α came last in the actor's vector
        adams = [
            _from_vector(old, actor, learner.policy.actor.layers),
            _from_vector(saved["critic_adam"], critic, _layers(critic, "qf0", "qf1")),
            old | {moment: {"log_alpha": old[moment][0][-1:]} for moment in _MOMENTS},
        ]
    log_alpha = learner.updater.log_alpha if saved["log_alpha"] is None else saved["log_alpha"]
    names = "actor_adam", "critic_adam", "temperature_adam"
    return {"log_alpha": log_alpha.detach(), **dict(zip(names, adams, strict=True))}


def _ppo(saved: State, policy: nn.Module) -> State:
    if "optimisers" in saved:
        return {"adam": _from_torch(saved["optimisers"][0], policy)}
    parts = "mlp_extractor.policy_net", "action_net", "mlp_extractor.value_net", "value_net"
    return {"adam": _from_vector(saved["adam"], policy, _layers(policy, *parts), last="log_std")}


def _from_torch(saved: State, module: nn.Module) -> State:
    names, entries = _names(module), saved["state"]
    steps = max((entry["step"] for entry in entries.values()), default=torch.zeros(()))
    return {"steps": steps} | {
        moment: _zeros(module) | {names[index]: entry[key] for index, entry in entries.items()}
        for moment, key in _MOMENTS.items()
    }


def _from_list(saved: State, module: nn.Module, names: Sequence[str]) -> State:
    return saved | {
        moment: _zeros(module) | dict(zip(names, saved[moment], strict=True)) for moment in _MOMENTS
    }


def _from_vector(saved: State, module: nn.Module, layers: Sequence[Layer], last: str = "") -> State:
    def split(vector: Tensor) -> dict[str, Tensor]:
        parts: dict[str, Tensor] = {}
        for name in (name for layer in layers for name in layer):
            height, width = module.get_parameter(f"{name}.weight").shape
            size = height * (width + 1)
            matrix, vector = vector[:size].view(height, -1), vector[size:]
            parts |= {f"{name}.weight": matrix[:, :-1], f"{name}.bias": matrix[:, -1]}
        return parts | {last: vector}

    return saved | {moment: split(saved[moment][0]) for moment in _MOMENTS}


def _layers(module: nn.Module, *children: str) -> list[Layer]:
    names = [name.removesuffix(".weight") for name in _names(module) if name.endswith(".weight")]
    return [[name] for child in children for name in names if f"{name}.".startswith(f"{child}.")]


def _names(module: nn.Module) -> list[str]:
    return [name for name, _ in module.named_parameters()]


def _zeros(module: nn.Module) -> dict[str, Tensor]:
    return {name: torch.zeros(parameter.shape) for name, parameter in module.named_parameters()}
