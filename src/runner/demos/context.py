"""What every stage of reading knows, and the record of what the stages decided."""

from runner.config.schema import DemosConfig
from runner.demos.evidence.environment import Environment
from runner.demos.interpret.names import Names
from runner.envs.task import Task


class Context:
    def __init__(self, config: DemosConfig, task: Task | None) -> None:
        self.config, self.task = config, task  # `inspect` may have no task
        self.env = Environment(task)
        self.limit = self.env.limit
        self.names = Names(config, task)
        self.files = 1
        self.shifted = False  # whether actions have been moved to the row before
        self.decisions: list[str] = []  # a sentence each, with its reason
        self.guesses: list[str] = []  # those of them that neither the file nor a setting states
        self.warnings: list[str] = []
        self.deduced: dict[tuple[str, ...], dict[str, str]] = {}  # the keys of unnamed arrays

    def decide(self, what: str, why: str) -> None:
        if (decision := f"{what}, because {why}.") not in self.decisions:
            self.decisions.append(decision)

    def guess(self, what: str, why: str) -> None:
        """A decision that training prints too."""
        known = len(self.decisions)
        self.decide(what, why)
        self.guesses += self.decisions[known:]

    def warn(self, *warnings: str) -> None:
        self.warnings = list(dict.fromkeys([*self.warnings, *warnings]))
