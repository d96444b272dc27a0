"""One episode as a video file, with no display."""

import ctypes.util
import os
import sys
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from runner.envs.factory import EnvFactory
from runner.envs.pool import stack
from runner.envs.rollouts import Actor
from runner.errors import InputError

FORMATS = (".mp4", ".webm", ".gif")
_INSTALL = "Install the video extra: pip install '.[video]' in gail-runner's folder."


def prefer_offscreen_rendering() -> None:
    """Call this before MuJoCo is imported, which is when it picks its OpenGL."""
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        for backend, library in (("osmesa", "OSMesa"), ("egl", "EGL")):
            if ctypes.util.find_library(library):
                os.environ.setdefault("MUJOCO_GL", backend)


def write_video(factory: EnvFactory, actor: Actor, seed: int, max_steps: int, path: Path) -> None:
    if path.suffix not in FORMATS:
        raise InputError(f"video={path} has an unknown format. End it in {', '.join(FORMATS)}.")
    try:
        import imageio_ffmpeg
    except ImportError:
        raise InputError(f"Writing a video needs imageio-ffmpeg. {_INSTALL}") from None
    with factory(render_mode="rgb_array") as env:
        observation, _ = env.reset(seed=seed)
        height, width = first_frame(env, factory.config.id).shape[:2]
        codecs = {".gif": ("gif", "rgb8"), ".webm": ("libvpx-vp9", "yuv420p")}
        codec, pixels = codecs.get(path.suffix, ("libx264", "yuv420p"))
        path.parent.mkdir(parents=True, exist_ok=True)
        writer = imageio_ffmpeg.write_frames(
            path,
            (width, height),
            fps=env.metadata.get("render_fps", 30),
            codec=codec,
            pix_fmt_out=pixels,
            macro_block_size=2,
            ffmpeg_log_level="error",
        )
        writer.send(None)
        for _ in range(max_steps):
            writer.send(env.render().tobytes())  # type: ignore[union-attr]
            observation, _, terminated, truncated, _ = env.step(actor(stack([observation]))[0])
            if terminated or truncated:
                break
        writer.close()


def first_frame(env: gymnasium.Env, name: str) -> np.ndarray:
    try:
        frame: Any = env.render()
        if np.ndim(frame) != 3:
            raise TypeError(f"render returned a {type(frame).__name__}")
        return frame
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError(f"{name} cannot be drawn: {error}. {_INSTALL}") from None
    except Exception as error:  # every renderer fails in a way of its own
        raise InputError(
            f"{name} gives no picture with render_mode='rgb_array' ({type(error).__name__}: "
            f"{error}). For MuJoCo without a display, install OSMesa (Debian: libosmesa6) or EGL."
        ) from None
