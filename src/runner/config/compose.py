"""From a command line, with Hydra's flags and overrides, to a run's settings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from hydra._internal.hydra import Hydra
from hydra._internal.utils import get_args_parser
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import MISSING, DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from runner.config.copies import for_copies
from runner.config.defaults import completed, retargeted
from runner.config.loader import BUILT_IN, Loader, first_line
from runner.config.plain import escaped, to_plain
from runner.config.registry import parse
from runner.config.schema import PLUGINS, RunConfig, Source, flatten, with_changes
from runner.errors import InputError

# Mappings whose keys are the user's own. Hydra would want a + before each.
_OPEN_MAPPING = re.compile(
    r"(tags|env\.kwargs|demos\.keys|learner\.features_extractor_kwargs|hydra\.job\.env_set)[.=]"
)
# Values that are text, whatever characters they hold. In a sweep, commas separate those of a path.
_TEXT = re.compile(
    r"(demos\.path|sweep\.demos|tracking\.(?:uri|experiment)|hydra\.(?:run|sweep)\.dir"
    r"|name|notes|tags\.[^=]+)=(.+)",
    re.DOTALL,
)
# Except for null, and for what is quoted already or interpolates.
_AS_TYPED = re.compile(r"""null|(['"]).*\1(,\S*)?|.*\$\{.*""", re.DOTALL)


class CommandLine:
    def __init__(self, words: Sequence[str], config_dirs: Sequence[str] = ()) -> None:
        self._parser = get_args_parser()
        flags, unknown = self._parser.parse_known_intermixed_args(words)
        if unknown or flags.experimental_rerun:
            flag = unknown[0] if unknown else "--experimental-rerun"
            raise InputError(f"{flag} is not supported. --help lists the commands and flags.")
        if flags.resolve and not flags.cfg:
            raise InputError("--resolve only changes what --cfg shows. Add --cfg job.")
        self.flags, self.name = flags, flags.config_name or "config"
        self.overrides = [_prepare(word, flags.multirun) for word in flags.overrides]
        path = flags.config_path or BUILT_IN
        self.loader = Loader(
            [_folder("--config-dir", flags.config_dir)] if flags.config_dir else config_dirs,
            path if "://" in path else _folder("--config-path", path),
        )
        self.app = Hydra("gail-runner", self.loader)

    def explained(self) -> AbstractContextManager[None]:
        return self.loader.explained(self.overrides)

    def show(self) -> bool:
        """Answer --cfg and its like. False if none of them was given."""
        flags, app, name = self.flags, self.app, self.name
        if not (flags.hydra_help or flags.cfg or flags.info or flags.shell_completion):
            return False
        overrides = [_first_value(word) if flags.multirun else word for word in self.overrides]
        with self.explained(), _hydra_config(None):
            if flags.hydra_help:
                app.hydra_help(name, self._parser, flags)
            elif flags.cfg:
                app.show_cfg(name, overrides, flags.cfg, flags.package, flags.resolve)
            elif flags.info:
                app.show_info(flags.info, name, overrides)
            else:
                app.shell_completion(name, overrides)
        return True

    def compose(self) -> DictConfig:
        mode = RunMode.MULTIRUN if self.flags.multirun else RunMode.RUN
        with self.explained():
            return self.app.compose_config(self.name, self.overrides, mode)

    def settings(self, composed: DictConfig, changes: Mapping[str, Any] = {}) -> dict[str, Any]:
        """The plain values of the latest composition, with the dotted keys of `changes`."""
        for key, value in changes.items():  # other values may be interpolated from this one
            if isinstance(value, int | float | str) and value != MISSING:
                with suppress(OmegaConfBaseException):  # an unknown key is named later
                    OmegaConf.update(composed, key, escaped(value))
        # `sweep` holds a preset's own settings.
        keys = [str(key) for key in composed if key not in ("hydra", "sweep")]
        values = with_changes(_resolved(composed, keys), changes)
        given = self.loader.given | set(changes)
        values = retargeted(completed(values, source_of(composed)), given)
        values["env"] = to_plain(values.get("env"), "env")
        return with_changes(values, for_copies(flatten(values), given))


def compose(words: Sequence[str]) -> RunConfig:
    line = CommandLine(words)
    return parse(line.settings(line.compose()))


def resolved(composed: DictConfig, key: str) -> Any:
    """The plain value of `key`, with its interpolations filled in."""
    return _resolved(composed, [key])[key]


def _resolved(composed: DictConfig, keys: Sequence[str]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if not OmegaConf.is_config(value):
            return value
        return OmegaConf.to_container(value, resolve=True, throw_on_missing=True)

    try:
        with _hydra_config(composed):
            return {k: plain(OmegaConf.select(composed, k, throw_on_missing=True)) for k in keys}
    except OmegaConfBaseException as error:
        raise InputError(_explain(error)) from None


def source_of(composed: DictConfig) -> Source:
    runtime, job = composed.hydra.runtime, composed.hydra.job
    folders = [Path(each.path) for each in runtime.config_sources if each.schema == "file"]
    return Source(
        launch_folder=runtime.cwd,
        config_dirs=[str(folder.absolute()) for folder in folders],
        choices={group: runtime.choices.get(group) for group in PLUGINS},
        hydra_job=[f"env_set.{name}" for name in job.env_set] + ["chdir"] * bool(job.chdir),
    )


def _explain(error: OmegaConfBaseException) -> str:
    if not (missing := re.search(r"Missing mandatory value: (\S+)", str(error))):
        return f"{error.full_key}: {first_line(error)}. Correct that value."
    # Only the message names a key that is missing at the far end of an interpolation.
    key = error.full_key if isinstance(error, MissingMandatoryValue) else missing[1]
    what = "FOLDER, which holds ENV_ID.npz for each task." if key == "sweep.demos" else "..."
    return f"{key} has no value, and these settings need one. Add {key}={what}"


@contextmanager
def _hydra_config(composed: DictConfig | None) -> Iterator[None]:
    """What ${hydra:...} reads. The caller may be a Hydra app too, and gets its own back."""
    shared = HydraConfig.instance()
    before = shared.cfg
    try:
        if composed is not None:
            shared.set_config(composed)
        yield
    finally:
        shared.cfg = before


def _prepare(word: str, sweeping: bool) -> str:
    """An override as Hydra needs it. Also registers each cuda:N as an option of `device`."""
    if word.startswith("device="):
        for name in re.findall(r"cuda:\d+", word):
            ConfigStore.instance().store(name, {"device": name}, "device", "_global_")
    text = _TEXT.fullmatch(word)
    listed = re.fullmatch(r"demos\.path=\[.*\]", word)
    if text and not listed and not _AS_TYPED.fullmatch(text[2]):
        values = text[2].split(",") if sweeping and text[1] == "demos.path" else [text[2]]
        quoted = (QuotedString(value, Quote.single).with_quotes() for value in values)
        word = f"{text[1]}={','.join(quoted)}"
    return f"++{word}" if _OPEN_MAPPING.match(word) else word


def _first_value(word: str) -> str:
    """Hydra shows the settings of one job only."""
    with suppress(HydraException):  # a mistake that Hydra will name
        override = OverridesParser.create().parse_override(word)
        if override.is_discrete_sweep():
            return f"{override.get_key_element()}={next(override.sweep_string_iterator(), '')}"
    return word


def _folder(flag: str, name: str) -> str:
    path = Path(name).expanduser().absolute()
    if not path.is_dir():
        raise InputError(f"{flag} {name} is not a folder. Name the one that holds your YAML files.")
    return str(path)
