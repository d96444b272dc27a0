"""The `key=value` arguments of the commands that are not Hydra apps."""

from collections.abc import Sequence
from typing import TypeVar

from runner.config.schema import Section, validate
from runner.errors import InputError

Arguments = TypeVar("Arguments", bound=Section)


def parse_arguments(
    command: str, schema: type[Arguments], words: Sequence[str], also: str = ""
) -> Arguments:
    """Read `words` as the fields of `schema`. `also` names what the command has read by itself."""
    keys = {field.alias or name: field for name, field in schema.model_fields.items()}
    known = ", ".join(f"{key}=" for key in keys) + (also and f" and {also}")
    values = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals or key not in keys:
            raise InputError(f"`{command}` does not take '{word}'. It takes {known}.")
        values[key] = value
    for key, field in keys.items():
        if field.is_required() and key not in values:
            raise InputError(f"`{command}` needs {key}=. It takes {known}.")
    return validate(schema, values)
