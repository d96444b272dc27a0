"""Which of a file's arrays or columns is which field."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gymnasium import spaces

from runner.demos.blocks import Block, listing
from runner.envs.task import Task
from runner.errors import InputError

# Letter case and punctuation do not count: `Next Obs` is `next_obs`.
SYNONYMS = {
    "observations": "observation obs state states",
    "next_observations": "next_observation next_obs next_state next_states obs_next "
    "observation_next observations_next state_next states_next new_obs new_state",
    "actions": "action acts act acs",
    "rewards": "reward rews rew next_reward",
    "terminals": "terminal terminated terminateds termination terminations is_terminal "
    "next_terminated",
    "timeouts": "timeout truncated truncateds truncation truncations next_truncated",
    "dones": "done is_done next_done",
    "episode_starts": "episode_start is_first",
    "episode_ids": "episode episode_id episode_index episode_idx episode_number ep ep_id "
    "trajectory trajectory_id traj_id",
    "episode_lengths": "lengths ep_lens ep_lengths traj_lengths",
}
# These count only in a file with no longer name for the field.
LETTERS = {
    "observations": "s o ob",
    "next_observations": "s' o' next_s next_ob s_next",
    "actions": "a ac",
    "rewards": "r",
    "dones": "d",
}
OBSERVED = ("observations", "next_observations")
_VECTORS = (*OBSERVED, "actions", "rewards")
_INDEXED = re.compile(r"(.*?\D)(\d+)[\])]?")


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower().replace("'", "prime"))


_FIELD_OF = {
    plain(name): field
    for field, names in SYNONYMS.items()
    for name in (field, *names.split(), *LETTERS.get(field, "").split())
}
_WEAK = {plain(name) for names in LETTERS.values() for name in names.split()}


class _Meaning(NamedTuple):
    field: str
    key: str  # of a Dict observation, else empty
    number: int | None  # of a column within its vector
    stem: str


class Names:
    """The synonyms, as `demos.keys` and the observation space amend them."""

    def __init__(self, keys: Mapping[str, str | list[str]], task: Task | None) -> None:
        self.task = task  # `inspect` may have none
        space = task.observation_space if task else None
        self._space_keys = list(space.keys()) if isinstance(space, spaces.Dict) else []
        self._given = {_target(field, name): name for field, name in keys.items()}
        self._field_of = {
            name: field for name, field in _FIELD_OF.items() if field not in self._given
        }
        self._named: dict[str, str] = {}
        for target, given in self._given.items():
            wanted = [given] if isinstance(given, str) else given
            self._named |= {plain(name): target for name in wanted}
            if isinstance(given, str) and "/" not in target:
                self._field_of[plain(given)] = target

    def field(self, name: str, table: bool = False) -> str | None:
        """The field that `name` is, or is a part of."""
        if plain(name) in self._named:
            return self._named[plain(name)].partition("/")[0]
        meaning = self._meaning(name, table)
        return meaning.field if meaning else None

    def match(self, block: Block) -> dict[str, list[str]]:
        """Each field's entries, in order. A Dict observation's fields are `observations/KEY`."""
        found = self._from_keys(block)
        taken = {name for entries in found.values() for name in entries}
        candidates: dict[str, dict[str, _Meaning]] = defaultdict(dict)
        for name in block.entries:
            meaning = None if name in taken else self._meaning(name, block.table)
            if meaning and meaning.field not in found:
                candidates[meaning.field][name] = meaning
        for field, meanings in candidates.items():
            found = _choose(block, field, meanings) | found

        present = {target.partition("/")[0] for target in found}
        for target, given in self._given.items():
            if target not in found and target not in present:
                raise _absent(block, target, str(given))
        if "observations" not in present:
            example = "[COLUMN,COLUMN,...]" if block.table else "NAME"
            raise InputError(
                f"{block.where} has no observations under a name that is known: it holds "
                f"{listing(block.entries)}. Say which they are with "
                f"demos.keys.observations={example}."
            )
        if self._space_keys and all(f"observations/{key}" in found for key in self._space_keys):
            wanted = ("", *self._space_keys)
            found = {name: found[name] for name in found if name.partition("/")[2] in wanted}
        order = list(SYNONYMS)
        return dict(sorted(found.items(), key=lambda item: order.index(item[0].partition("/")[0])))

    def _from_keys(self, block: Block) -> dict[str, list[str]]:
        found = {}
        for target, given in self._given.items():
            wanted = [given] if isinstance(given, str) else given
            entries = [_find(name, block.entries) for name in wanted]
            if entries and None not in entries:
                found[target] = [entry for entry in entries if entry is not None]
            elif entries and not isinstance(given, str):
                raise _absent(block, target, wanted[entries.index(None)])
        return found

    def _meaning(self, name: str, table: bool) -> _Meaning | None:
        if field := self._field_of.get(plain(name)):
            return None if table and field == "episode_lengths" else _Meaning(field, "", None, name)
        indexed = _INDEXED.fullmatch(name) if table else None
        if indexed and (field := self._field_of.get(plain(indexed[1]))) in _VECTORS:
            return _Meaning(str(field), "", int(indexed[2]), plain(indexed[1]))
        for separator in re.finditer(r"[/._]", name):
            head, rest = name[: separator.start()], name[separator.end() :]
            field = self._field_of.get(plain(head))
            if field not in OBSERVED:
                continue
            key, index = rest, None
            if indexed and not _find(rest, self._space_keys):
                shorter = indexed[1][separator.end() :]
                if _find(shorter, self._space_keys) or not shorter[-1:].isalnum():
                    key, index = shorter.rstrip("_.[( /"), int(indexed[2])
            known = _find(key, self._space_keys)
            if known or (key and separator[0] != "_"):
                return _Meaning(str(field), known or key, index, plain(head))
        return None


def _target(field: str, given: object) -> str:
    """The field that a key of `demos.keys` stands for."""
    head, slash, key = field.partition("/")
    known = _FIELD_OF.get(plain(head))
    if known is None or (key and known not in OBSERVED):
        raise InputError(
            f"demos.keys.{field}={given}: '{field}' is not a field. Write "
            f"demos.keys.FIELD=NAME_IN_THE_FILE, with one of {', '.join(SYNONYMS)}."
        )
    return known + slash + key


def _find(name: str, among: Iterable[str]) -> str | None:
    alike = [other for other in among if plain(other) == plain(name)]
    return name if name in alike else alike[0] if len(alike) == 1 else None


def _absent(block: Block, target: str, name: str) -> InputError:
    return InputError(
        f"{block.where} has no '{name}', which demos.keys.{target} names. "
        f"Choose from what it holds: {listing(block.entries)}."
    )


def _choose(block: Block, field: str, meanings: dict[str, _Meaning]) -> dict[str, list[str]]:
    """One field's entries, unless the file has rivals for it."""
    meanings = {n: m for n, m in meanings.items() if plain(m.stem) not in _WEAK} or meanings
    rivals = {(m.stem, bool(m.key)): name for name, m in reversed(meanings.items())}
    if len(rivals) > 1:
        raise _ambiguous(block, field, sorted(rivals.values()))
    parts: dict[str, dict[int, str]] = defaultdict(dict)
    for name, meaning in meanings.items():
        columns = parts[f"{field}/{meaning.key}" if meaning.key else field]
        if (index := meaning.number or 0) in columns:
            raise _ambiguous(block, field, [columns[index], name])
        columns[index] = name
    for target, columns in parts.items():
        first = min(1, *columns)
        gap = next((i for i in range(first, first + len(columns)) if i not in columns), None)
        if gap is not None:
            raise InputError(
                f"{block.where} has the columns {listing(columns.values())} for {target}, "
                f"but no number {gap}. Add it, or list the columns with "
                f"demos.keys.{field}=[COLUMN,COLUMN,...]."
            )
    return {target: [columns[i] for i in sorted(columns)] for target, columns in parts.items()}


def _ambiguous(block: Block, field: str, rivals: list[str]) -> InputError:
    return InputError(
        f"{block.where} is ambiguous: each of {listing(rivals)} could be the {field}. "
        f"Choose with demos.keys.{field}=NAME."
    )
