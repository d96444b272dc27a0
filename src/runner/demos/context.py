"""What every stage of reading knows, and the record of what the stages decided."""

from runner.config.schema import DemosConfig
from runner.demos.interpret.names import Names
from runner.envs.task import Task


class Context:
    def __init__(self, config: DemosConfig, task: Task | None) -> None:
        self.config, self.task = config, task  # `inspect` may have no task
        self.limit = task.max_episode_steps if task else None
        self.names = Names(config, task)
        self.decisions: list[str] = []  # a sentence each, with its reason
        self.warnings: list[str] = []
        self.deduced: dict[tuple[str, ...], dict[str, str]] = {}  # the keys of unnamed arrays

    def decide(self, what: str, why: str) -> None:
        if (decision := f"{what}, because {why}.") not in self.decisions:
            self.decisions.append(decision)

    def warn(self, *warnings: str) -> None:
        self.warnings = list(dict.fromkeys([*self.warnings, *warnings]))
