"""Recording demonstrations from a function, a run, an SB3 model or the keyboard."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from runner.api.request import EnvFunction, Place, Request, Settings, changes_of
from runner.api.run import Run, load
from runner.config.registry import parse_common
from runner.envs.factory import EnvFactory
from runner.errors import InputError
from runner.system.console import log_to_stderr
from runner.system.files import Output


def record(
    env: EnvFunction | str | None,
    policy: Callable[[Any], Any] | Place | Any,
    out: Place,
    episodes: int = 20,
    seed: int | None = None,
    settings: Settings | None = None,
    deterministic: bool = True,
    overwrite: bool = False,
    device: str = "cpu",
    checkpoint: bool | None = None,
    keys: Mapping[Any, Any] | None = None,
    fps: float | None = None,
    config_dir: Place | None = None,
) -> Path:
    """Write an expert's episodes to `out`, an .npz file, and return its path.

    `policy` is a function from one observation to an action, a Run, an SB3 model or its file, or
    "keyboard". A Run has an environment of its own, so `env` may then be None.
    """
    keyboard, is_run = isinstance(policy, str) and policy == "keyboard", isinstance(policy, Run)
    if Path(out).suffix != ".npz":
        raise InputError(f"out={out}: `record` writes npz files. End the name in .npz.")
    if episodes < 1:
        raise InputError(f"episodes={episodes} leaves nothing to record. Give 1 or more.")
    if not (is_run or env is not None or settings):
        raise InputError("policy= needs an environment. Add env=NAME, or env=custom env.id=ID.")
    for key, given, wanted, fits in (
        ("checkpoint", checkpoint is not None, "run=", is_run),
        ("keys", keys is not None, "policy=keyboard", keyboard),
        ("fps", fps is not None, "policy=keyboard", keyboard),
        ("deterministic", not deterministic, "a run or an SB3 model", not keyboard),
    ):
        if given and not fits:
            raise InputError(f"{key}= goes only with {wanted}. Leave it out.")
    output = Output(Path(out), overwrite)
    if isinstance(policy, Run):
        changes = changes_of(settings) | ({"env.id": env} if isinstance(env, str) else {})
        opened = load(policy, None if isinstance(env, str) else env)
    else:
        request = Request.of(env, None, settings, config_dir)
        request.changes.update(device=device, seed=seed or 0)
        config = parse_common(request.compose()[1])
        factory = EnvFactory(config.env, request.function)
    from runner.evaluation.experts import record_keyboard, record_policy
    from runner.evaluation.recorder import Recorder

    log_to_stderr()
    recorder = Recorder(output)
    try:
        with closing(recorder):
            if is_run:
                with opened.open_policy(changes, seed, device, checkpoint) as saved:
                    saved.record(episodes, recorder, deterministic)
                print(f"Played {saved}.")
            elif keyboard:
                record_keyboard(config, factory, episodes, recorder, keys, fps)
            else:
                expert = os.fspath(policy) if isinstance(policy, os.PathLike) else policy
                record_policy(expert, config, factory, episodes, recorder, deterministic)
    finally:
        if recorder.saved:
            print(recorder)
    if not recorder.saved:
        print("No episode was kept, so nothing was written.")
    return output.path
