"""One episode as a video file, with no display."""

import ctypes.util
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import gymnasium
import numpy as np

from runner.envs.factory import EnvFactory
from runner.envs.pool import stack
from runner.envs.rollouts import Actor
from runner.errors import InputError, require
from runner.system.files import Output

_CODECS = {
    ".mp4": "-c:v libx264 -pix_fmt yuv420p -crf 25",
    ".webm": "-c:v libvpx-vp9 -pix_fmt yuv420p",
    ".gif": "-c:v gif -pix_fmt rgb8",
}
_INSTALL = "Install the video extra: pip install '.[video]' in gail-runner's folder."


def prefer_offscreen_rendering() -> None:
    """Call this before MuJoCo is imported, which is when it picks its OpenGL."""
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        for backend, library in (("osmesa", "OSMesa"), ("egl", "EGL")):
            if ctypes.util.find_library(library):
                os.environ.setdefault("MUJOCO_GL", backend)


def write_video(factory: EnvFactory, actor: Actor, seed: int, max_steps: int, out: Output) -> None:
    if out.path.suffix not in _CODECS:
        raise InputError(f"video={out.path} has an unknown format. End it in {', '.join(_CODECS)}.")
    require("imageio_ffmpeg", "video", "Writing a video")
    import imageio_ffmpeg

    with factory.rendering() as env:
        observation, _ = env.reset(seed=seed)
        height, width = first_frame(env, factory.config.id).shape[:2]
        command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-f", "rawvideo"]
        command += ["-pix_fmt", "rgb24", "-s", f"{width}x{height}"]
        command += ["-r", str(env.metadata.get("render_fps") or 30), "-i", "-"]
        command += ["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", *_CODECS[out.path.suffix].split()]
        with out.open() as scratch, _encoder([*command, str(scratch)]) as frames:
            for _ in range(max_steps):
                frames.write(env.render().tobytes())  # type: ignore[union-attr]
                observation, _, terminated, truncated, _ = env.step(actor(stack([observation]))[0])
                if terminated or truncated:
                    break


@contextmanager
def _encoder(command: list[str]) -> Iterator[Any]:
    """ffmpeg's input. imageio's own writer would not notice a failure after the last frame."""
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, restore_signals=False, bufsize=0, **pipes) as ffmpeg:
        with suppress(BrokenPipeError):
            yield ffmpeg.stdin
        complaints = ffmpeg.communicate()[1].decode(errors="replace").strip()
    if ffmpeg.returncode or complaints:  # ffmpeg 4 ends with 0 even when the disk is full
        raise OSError(None, complaints.rpartition(": ")[2] or "the encoder was stopped")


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
