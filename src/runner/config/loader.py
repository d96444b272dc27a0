"""Hydra's config loader, with our rules for merging and our words for its errors."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import yaml
from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.config.paths import slug
from runner.config.schema import PLUGINS, did_you_mean, flatten, within
from runner.errors import InputError

BUILT_IN = "pkg://runner.conf"
_NOT_THE_USERS = ("pkg://runner.", "pkg://hydra", "structured://")
_LIST_OR_MAPPING = "learner.net_arch"  # OmegaConf cannot merge the one into the other

# ${if:CONDITION,A,B} is A if the condition is true or not zero, and otherwise B.
OmegaConf.register_new_resolver("if", lambda holds, a, b: a if holds else b, replace=True)
# ${suffix:NAME} is -NAME, as far as a folder's name can hold it, or nothing for null.
OmegaConf.register_new_resolver(
    "suffix", lambda name: "" if name is None else f"-{slug(str(name))}", replace=True
)


class Loader(ConfigLoaderImpl):
    """After a composition, `given` has the keys that the user set, by file or by override."""

    def __init__(self, config_dirs: Sequence[str] = (), config_path: str = BUILT_IN) -> None:
        version.setbase("1.3")
        search_path = create_config_search_path(config_path)
        for folder in config_dirs:
            search_path.prepend("command-line", f"file://{folder}", SearchPathQuery("schema"))
        super().__init__(search_path)
        if config_dirs and self.get_group_options("tuned/both"):
            raise InputError("The files in tuned/both are not read. Move them to tuned/algo_env.")
        self.given: set[str] = set()
        self.known: list[str] = []

    def _parse_overrides_and_create_caching_repo(self, *args: Any, **kwargs: Any) -> Any:
        parsed, repo = super()._parse_overrides_and_create_caching_repo(*args, **kwargs)
        self._typed = {o.key_or_group: o.value() for o in parsed if not o.is_delete()}
        return parsed, repo

    def _compose_config_from_defaults_list(self, defaults: Any, repo: Any) -> DictConfig:
        config = OmegaConf.create()
        users: dict[str, Any] = {}
        self.given = set(flatten(self._typed))
        for default in defaults:
            piece = super()._compose_config_from_defaults_list([default], repo)
            values = flatten(_plain(piece)) if default.package.split(".")[0] != "hydra" else {}
            tuned = any(
                re.match(r"tuned/\w+/", p or "") for p in (default.config_path, default.parent)
            )
            if not repo.load_config(default.config_path).path.startswith(_NOT_THE_USERS):
                self.given |= values.keys()
                users |= {} if tuned else values
            elif tuned:  # what the user wrote wins over what we tuned
                for key in values.keys() & users.keys():
                    OmegaConf.update(piece, key, users[key])
            _make_way(config, values)
            config.merge_with(piece)
        _make_way(config, self._typed)
        for group in PLUGINS:  # the user's class may have keys that no file lists
            if f"{group}._target_" in self.given and group in config:
                OmegaConf.set_struct(config[group], False)
        plain = {key: value for key, value in _plain(config).items() if key != "hydra"}
        self.known = [*flatten(plain), *plain]
        return config

    @contextmanager
    def explained(self, overrides: Sequence[str]) -> Iterator[None]:
        try:
            yield
        except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
            raise InputError(_explain(error, overrides, self.known)) from None


def untuned_defaults(options: Mapping[str, str], config_dirs: Sequence[str]) -> dict[str, Any]:
    """The values of config.yaml, and of those of the groups' `options` that exist."""
    loader = Loader(config_dirs)
    found = {g: option for g, option in options.items() if option in loader.get_group_options(g)}
    words = [
        "env=custom",
        "~tuned/env",
        "~tuned/algo",
        "~tuned/algo_env",
        *map("=".join, found.items()),
    ]
    with loader.explained(words):
        values = _plain(Hydra("gail-runner", loader).compose_config("config", words, RunMode.RUN))
    return {key: values[key] for key in values if key not in {"hydra", *options} - found.keys()}


def first_line(error: Exception) -> str:
    return str(error).strip().split("\n")[0].rstrip(".")


def _plain(config: DictConfig) -> Any:
    return OmegaConf.to_container(config)


def _make_way(config: DictConfig, coming: Mapping[str, Any]) -> None:
    """Clear a list that a mapping is about to replace, and the other way round."""
    old = OmegaConf.select(config, _LIST_OR_MAPPING, throw_on_resolution_failure=False)
    for key in flatten(coming):
        if old is not None and within(key, [_LIST_OR_MAPPING]) and not key[-1].isdigit():
            new: Any = [] if key == _LIST_OR_MAPPING else {}
            if OmegaConf.is_dict(old) != isinstance(new, dict):
                OmegaConf.update(config, _LIST_OR_MAPPING, new, merge=False)
            if isinstance(new, dict):
                OmegaConf.set_struct(config.learner.net_arch, False)


def _explain(error: Exception, overrides: Sequence[str], known: Sequence[str]) -> str:
    text = str(error)
    if isinstance(error, yaml.YAMLError):
        return f"A config file is no valid YAML: {' '.join(text.split())}. Correct that place."
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        options = ", ".join([*error.options, *(["cuda:N"] if group == "device" else [])])
        other = " For any other, use env=custom env.id=ID." if group == "env" else ""
        other = " For one of your own, add --config-dir FOLDER." if group in PLUGINS else other
        return f"{group}={option} is not an option. Choose from {options}.{other}"
    if isinstance(error, OverrideParseException):
        return (
            f"Cannot read the argument '{error.override}'. Write it as key=value, with quotes "
            "around a value that has special characters. --help lists the commands."
        )
    if unknown := re.search(r"Could not override '([^']+)'", text):
        choices = [word for word in overrides if re.fullmatch(r"(algo|learner)=\w+", word)]
        where = f" with {' '.join(choices)}" if choices else ""
        hint = did_you_mean(unknown[1], known)
        return f"{unknown[1]} is not a setting{where}. {hint}`--cfg job` lists the settings."
    if "Ambiguous value" in text:
        return f"{first_line(error)}. Add -m to sweep over the values, or write a list as [a,b]."
    return f"{first_line(error)}. Check the arguments; `--cfg job` lists the settings."
