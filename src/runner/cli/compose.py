"""From command-line overrides to a checked RunConfig, with Hydra's errors in our words."""

import difflib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from runner.config import RunConfig, flatten, parse
from runner.errors import InputError

# Mappings whose keys are the user's own. Hydra would want a + before each.
_OPEN_MAPPING = re.compile(r"(env\.kwargs|demos\.keys|learner\.features_extractor_kwargs)[.=]")
# Values that are text, whatever characters they hold. In a sweep, commas still separate them.
_TEXT = re.compile(
    r"(demos\.path|tracking\.uri|tracking\.experiment|hydra\.(?:run|sweep)\.dir)=(.+)"
)


def prepare(words: Sequence[str], sweeping: bool = False) -> list[str]:
    """Overrides as Hydra needs them. Also registers each cuda:N as an option of `device`."""
    prepared = []
    for word in words:
        if word.startswith("device="):
            for name in re.findall(r"cuda:\d+", word):
                ConfigStore.instance().store(name, {"device": name}, "device", "_global_")
        text = _TEXT.fullmatch(word)
        if text and text[2] != "null" and text[2][0] not in "'\"" and "${" not in text[2]:
            values = text[2].split(",") if sweeping else [text[2]]
            quoted = ("'" + value.replace("'", "\\'") + "'" for value in values)
            word = f"{text[1]}={','.join(quoted)}"
        prepared.append(f"++{word}" if _OPEN_MAPPING.match(word) else word)
    return prepared


def compose(overrides: Sequence[str]) -> RunConfig:
    with explained(overrides):
        return to_config(_compose(prepare(overrides)))


def to_config(composed: DictConfig) -> RunConfig:
    try:
        values: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    except MissingMandatoryValue as error:
        raise InputError(
            f"{error.full_key} has no value, and these settings need one. Add {error.full_key}=..."
        ) from None
    except OmegaConfBaseException as error:
        raise InputError(f"{error.full_key}: {_first_line(error)}. Correct that value.") from None
    return parse(values)


@contextmanager
def explained(overrides: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_explain(error, overrides)) from None


def _compose(overrides: list[str]) -> DictConfig:
    outer = GlobalHydra.instance().hydra  # the caller may be a Hydra app too
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_module("runner.conf", version_base="1.3"):
            return hydra.compose("config", overrides)
    finally:
        GlobalHydra.instance().hydra = outer


def _explain(error: Exception, overrides: Sequence[str]) -> str:
    text = str(error)
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        options = ", ".join([*error.options, *(["cuda:N"] if group == "device" else [])])
        other = " For any other, use env=custom env.id=ID." if group == "env" else ""
        return f"{group}={option} is not an option. Choose from {options}.{other}"
    if isinstance(error, OverrideParseException):
        return (
            f"Cannot read the argument '{error.override}'. Write it as key=value, with quotes "
            "around a value that has special characters. --help lists the commands."
        )
    if unknown := re.search(r"Could not override '([^']+)'", text):
        choices = [word for word in overrides if re.fullmatch(r"(algo|learner)=\w+", word)]
        try:
            values: Any = OmegaConf.to_container(_compose(choices))
        except HydraException:  # the choices came with the user's own config folder
            values = {}
        close = difflib.get_close_matches(unknown[1], [*flatten(values), *values], n=1)
        where = f" with {' '.join(choices)}" if choices else ""
        hint = f"Did you mean {close[0]}? " if close else ""
        return f"{unknown[1]} is not a setting{where}. {hint}`--cfg job` lists the settings."
    if "Ambiguous value" in text:
        return f"{_first_line(error)}. Add -m to sweep over the values, or write a list as [a,b]."
    return f"{_first_line(error)}. Check the arguments; `--cfg job` lists the settings."


def _first_line(error: Exception) -> str:
    return str(error).strip().split("\n")[0].rstrip(".")
