"""The `key=value` arguments of the commands that are not Hydra apps."""

from collections.abc import Sequence
from typing import TypeVar

from pydantic import ValidationError

from runner.config.schema import Section
from runner.errors import InputError

Arguments = TypeVar("Arguments", bound=Section)


def parse_arguments(command: str, schema: type[Arguments], words: Sequence[str]) -> Arguments:
    """Read `words` as the fields of `schema`."""
    keys = [field.alias or name for name, field in schema.model_fields.items()]
    known = ", ".join(f"{key}=" for key in keys)
    values = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals or key not in keys:
            raise InputError(f"`{command}` does not take '{word}'. It takes {known}.")
        values[key] = value
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        if problem["type"] == "missing":
            raise InputError(f"`{command}` needs {key}=. It takes {known}.") from None
        rule = problem["msg"].replace("Input should", "it must")
        raise InputError(f"{key}={values[key]} is not allowed: {rule}.") from None
