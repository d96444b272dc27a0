"""How long new critics take to catch up with the actor that init_from gives them."""


def settling_steps(action_size: int) -> int:
    """Until they can guide it. The more actions, the more data it takes to tell their effects."""
    return 2500 * max(action_size, 2) ** 2


def resting_steps(fraction: float | None, total_steps: int, action_size: int) -> float:
    """In which they train alone. `fraction` is learner.critic_warmup."""
    if fraction is None:
        return min(total_steps / 10, 0.3 * settling_steps(action_size))
    return fraction * total_steps
