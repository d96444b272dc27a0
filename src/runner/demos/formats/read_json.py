"""JSON, and JSON Lines with a step or an episode on each line."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from runner.demos.blocks import read_text
from runner.demos.interpret.names import Names
from runner.errors import InputError


def holds_demonstrations(path: Path, names: Names) -> bool:
    """Whether it lists numbers as observations or actions, which settings and statistics do not."""
    keys = set(re.findall(r'"([\w./ -]+)"\s*:\s*\[[\s\[]*[-\d]', read_text(path)))
    return any(names.field(key) in ("observations", "actions") for key in keys)


def read(path: Path, names: Names | None) -> Iterator[Any]:
    text, items, end = read_text(path), [], 0
    while start := re.compile(r"\S").search(text, end):
        try:
            item, end = json.JSONDecoder(object_hook=_as_list).raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            near = text[max(0, error.pos - 15) : error.pos + 15]
            raise InputError(f"{path} is not JSON: {error}, near {near!r}. Correct it.") from None
        items.append(item)
    yield items if len(items) > 1 else items[0]


def _as_list(members: dict[str, Any]) -> Any:
    """pandas writes a column as an object, with the rows' numbers as keys."""
    numbered = members and all(map(str.isdecimal, members))
    return [members[key] for key in sorted(members, key=int)] if numbered else members
