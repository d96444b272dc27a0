"""Which of a file's arrays or columns is which field, by its name or by `demos.keys`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations, islice
from typing import NamedTuple

from gymnasium import spaces

from runner.config.schema import DemosConfig
from runner.demos.blocks import Block, Stored, listing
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
    "episode_ends": "",
    "successes": "success is_success next_success info/success infos/success info/is_success "
    "infos/is_success",
    "masks": "mask not_done not_dones not_terminal non_terminal continue continues",
    "last_rows": "is_last",
}
# These count only in a file with no longer name for the field.
LETTERS = {"observations": "s o ob", "next_observations": "s' o' next_s next_ob s_next"}
LETTERS |= {"actions": "a ac", "rewards": "r", "dones": "d"}
OBSERVED = ("observations", "next_observations")
_INDEXED = re.compile(r"(.*?\D)(\d+)[\])]?")
_RANGE = re.compile(r"(?:(?P<name>.+)\[)?(?P<first>-?\d+|(?=:))(?P<to>:(?P<stop>-?\d+)?)?\]?")

Matched = dict[str, dict[str, Stored]]  # each field's entries, in order


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower().replace("'", "prime"))


_SPELLINGS = {f: f"{f} {names} {LETTERS.get(f, '')}".split() for f, names in SYNONYMS.items()}
_FIELD_OF = {plain(name): field for field, names in _SPELLINGS.items() for name in names}
_WEAK = {"", *(plain(name) for names in LETTERS.values() for name in names.split())}


class _Meaning(NamedTuple):
    field: str
    stem: str
    key: str = ""  # of a Dict observation
    number: int | None = None  # of a column within its vector


class Names:
    """The synonyms, as `demos.keys` and the observation space amend them."""

    def __init__(self, config: DemosConfig, task: Task | None, **deduced: str) -> None:
        self.task, space = task, task.observation_space if task else None
        parts = space.spaces if isinstance(space, spaces.Dict) else {"": space}
        self.space_keys = [key for key in parts if key]
        self.row_shapes = {part.shape for part in parts.values() if part is not None}
        keys = [*deduced.items(), *config.keys.items()]
        lists = {_target(field): to if isinstance(to, list) else [to] for field, to in keys}
        self.given = {field: [str(n) for n in to if n is not None] for field, to in lists.items()}
        ignored = [*self.given, *([] if config.repair else ["masks", "last_rows"])]
        self._field_of = {name: field for name, field in _FIELD_OF.items() if field not in ignored}
        self._named: dict[str, str] = {}
        for target, given in self.given.items():
            if target != "successes":  # an end flag may tell of success too
                self._named |= {plain(name.partition("[")[0]): target for name in given}
                if len(given) == 1 and "/" not in target:
                    self._field_of[plain(given[0])] = target

    def field(self, name: str, table: bool = False) -> str | None:
        """The field that `name` is, or is a part of."""
        meaning = self._meaning(name, table)
        return self._named.get(plain(name), "").partition("/")[0] or (meaning and meaning.field)

    def split(self, name: str) -> tuple[str, str]:
        """A label and a field's name: `expert_states` has `expert`, and `obs_7` has `7`."""
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)[:12]
        for i, j in sorted(combinations(range(len(words) + 1), 2), key=lambda at: at[0] - at[1]):
            stem = plain("".join(words[i:j]))
            field = "" if stem in _WEAK else self._field_of.get(stem, "")
            label = field.startswith("episode_") or (field == "successes" and name[-1].isalpha())
            if field and (j == len(words) or not label):
                return "_".join(words[:i] + words[j:]), "_".join(words[i:j])
        return name, ""

    def match(self, block: Block) -> Matched:
        """A Dict observation's fields are `observations/KEY`."""
        found: Matched = {}
        for target, given in self.given.items():
            picked = [_pick(name, block.entries) for name in given]
            if picked and all(picked):
                found[target] = {name: entry for each in picked for name, entry in each.items()}
            elif len(picked) > 1:
                raise _absent(block, target, given[picked.index({})])
        taken = {name for field in found.keys() - {"successes"} for name in found[field]}
        free = [name for name in block.entries if name not in taken]
        meanings = {name: m for name in free if (m := self._meaning(name, block.table))}
        if wanted := {key for key in self.space_keys if f"observations/{key}" not in found}:
            meanings = self._with_whole_dicts(meanings, free, wanted, block.table)
        for field in dict.fromkeys(m.field for m in meanings.values() if m.field not in found):
            own = {name: meaning for name, meaning in meanings.items() if meaning.field == field}
            if field != "successes" or len(own) == 1:  # training can do without them
                found = _choose(block, field, own) | found

        for target, given in self.given.items():
            if given and not any(target in (name, name.partition("/")[0]) for name in found):
                raise _absent(block, target, given[0])
        if self.space_keys and all(f"observations/{key}" in found for key in self.space_keys):
            whole = [f for f in OBSERVED if all(f"{f}/{key}" in found for key in self.space_keys)]
            parts = [f"{field}/{key}" for field in whole for key in self.space_keys]
            found = {n: found[n] for n in found if n in parts or not n.startswith(OBSERVED)}
        order = list(SYNONYMS)
        return dict(sorted(found.items(), key=lambda item: order.index(item[0].partition("/")[0])))

    def _with_whole_dicts(
        self, meanings: dict[str, _Meaning], names: list[str], wanted: set[str], table: bool
    ) -> dict[str, _Meaning]:
        """A group that has all the `wanted` keys of a Dict wins over whatever else has a name."""
        groups: dict[tuple[str, str], dict[str, _Meaning]] = defaultdict(dict)
        for name in names:
            for part in islice(self._parts(name, table), 1):
                groups[part.field, part.stem][name] = part
        for field in (field for field in OBSERVED if field not in self.given):
            whole = {s: g for (f, s), g in groups.items() if f == field}
            whole = {s: g for s, g in whole.items() if wanted <= {m.key for m in g.values()}}
            whole = {s: g for s, g in whole.items() if s in self._field_of} or whole
            if parts := {name: part for group in whole.values() for name, part in group.items()}:
                meanings = {n: m for n, m in meanings.items() if m.field != field} | parts
        return meanings

    def _meaning(self, name: str, table: bool) -> _Meaning | None:
        field = self._field_of.get(plain(name))
        if field and not (field in OBSERVED and next(self._parts(name, table), None)):
            return None if table and field == "episode_lengths" else _Meaning(field, name)
        indexed = _INDEXED.fullmatch(name) if table else None
        field = self._field_of.get(plain(indexed[1])) if indexed else None
        if indexed and field in (*OBSERVED, "actions", "rewards"):
            return _Meaning(str(field), plain(indexed[1]), "", int(indexed[2]))
        parts = self._parts(name, table)
        return next((p for p in parts if p.stem in ("", "next") or p.stem in self._field_of), None)

    def _parts(self, name: str, table: bool) -> Iterator[_Meaning]:
        """Of a Dict, as `pose`, `obs/pose`, `next_pose`, `sensors/pose` or a table's `pose_0`.

        A group of observations may also hold parts that the space does not have.
        """
        for at in (0, *(separator.end() for separator in re.finditer(r"[/._]", name))):
            head, rest, number = plain(name[:at]), name[at:], None
            indexed = (
                _INDEXED.fullmatch(rest) if table and not _find(rest, self.space_keys) else None
            )
            if indexed and (_find(indexed[1], self.space_keys) or not indexed[1][-1].isalnum()):
                rest, number = indexed[1].rstrip("_.[( /"), int(indexed[2])
            key, named = _find(rest, self.space_keys), self._field_of.get(head)
            if named in OBSERVED and (key or (rest and name[at - 1] != "_")):
                yield _Meaning(str(named), head, key or rest, number)
            elif key and not named and (head in ("", "next") or name[at - 1] == "/"):
                yield _Meaning(OBSERVED["next" in head], head, key, number)


def _target(field: str) -> str:
    """The field that a key of `demos.keys` stands for."""
    head, slash, key = field.partition("/")
    known = _FIELD_OF.get(plain(head))
    if known is None or (key and known not in OBSERVED):
        raise InputError(f"demos.keys: '{field}' is not a field. Choose from {listing(SYNONYMS)}.")
    return known + slash + key


def _pick(wanted: str, entries: Mapping[str, Stored]) -> dict[str, Stored]:
    """By a name, a position or a range of positions; those of a lone array are its columns."""
    span = None if wanted in entries else _RANGE.fullmatch(wanted)
    if name := None if span and not span["name"] else _find(wanted, entries):
        return {name: entries[name]}
    if not span or any(name.startswith(f"{wanted}/") for name in entries):
        return {}
    first, stop = int(span["first"] or 0), int(span["stop"]) if span["stop"] else None
    columns = slice(first, stop if span["to"] else first + 1 or None)
    if len(entries) > 1 and not span["name"]:
        return dict(list(entries.items())[columns])
    if (name := _find(span["name"] or next(iter(entries), ""), entries)) is None:
        return {}
    stored = replace(entries[name], read=lambda: entries[name].read()[..., columns].copy())
    fits = len(stored.shape) > 1 and max(first + 1, columns.stop or 0) <= stored.shape[-1]
    return {wanted if span["name"] else f"{name}[{wanted}]": stored} if fits else {}


def _find(name: str, among: Iterable[str]) -> str | None:
    alike = [other for other in among if plain(other) == plain(name)]
    return name if name in alike else alike[0] if len(alike) == 1 else None


def _absent(block: Block, target: str, name: str) -> InputError:
    wanted = f"has no '{name}', which demos.keys.{target} names"
    return InputError(f"{block.where} {wanted}. Choose from {block.contents}.")


def _choose(block: Block, field: str, meanings: dict[str, _Meaning]) -> Matched:
    """One field's entries, unless the file has rivals for it."""
    meanings = {n: m for n, m in meanings.items() if plain(m.stem) not in _WEAK} or meanings
    parts: dict[str, dict[int, str]] = defaultdict(dict)
    for name, meaning in meanings.items():
        parts[f"{field}/{meaning.key}" if meaning.key else field][meaning.number or 0] = name
    kinds = {(meaning.stem, bool(meaning.key)) for meaning in meanings.values()}
    if len(kinds) > 1 or sum(map(len, parts.values())) < len(meanings):
        raise InputError(
            f"{block.where} is ambiguous: each of {listing(sorted(meanings))} could be the "
            f"{field}. Choose with demos.keys.{field}=NAME."
        )
    for target, columns in parts.items():
        first = min(1, *columns)
        if gaps := set(range(first, first + len(columns))) - columns.keys():
            raise InputError(
                f"{block.where} has the columns {listing(columns.values())} for {target}, but no "
                f"number {min(gaps)}. Add it, or list them with demos.keys.{field}=[COLUMN,...]."
            )
    return {t: {c[i]: block.entries[c[i]] for i in sorted(c)} for t, c in parts.items()}
