"""Showing things in a Jupyter notebook. All text that goes into its HTML is escaped here."""

import base64
import sys
from html import escape
from pathlib import Path
from typing import Any

# MathJax would typeset what a user writes between two dollar signs.
NO_MATH = "tex2jax_ignore mathjax_ignore"


def is_running() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


def text(words: str) -> str:
    return f'<pre class="{NO_MATH}">{escape(words)}</pre>'


def image(contents: bytes, kind: str, label: str) -> str:
    source = data_uri(contents, f"image/{kind}")
    return f'<img src="{source}" alt="{escape(label)}" style="max-width: 100%">'


def page(html: str) -> str:
    """In a frame, so that its styles stay its own."""
    return f'<iframe sandbox width="100%" height="900" srcdoc="{escape(html)}"></iframe>'


def data_uri(contents: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(contents).decode()}"


def play(video: Path) -> None:
    """Outside a notebook, it does nothing."""
    if not is_running():
        return
    if video.suffix == ".gif":
        html = image(video.read_bytes(), "gif", "An episode of the policy")
    else:
        source = data_uri(video.read_bytes(), f"video/{video.suffix[1:]}")
        html = f'<video src="{source}" controls autoplay loop muted></video>'
    Slot().show(html, f"Video in {video}")


class Slot:
    """One output of a cell, which later calls replace."""

    _handle: Any = None

    def show(self, html: str, plain: str) -> None:
        from IPython.display import display

        bundle = {"text/html": html, "text/plain": plain}
        if self._handle:
            self._handle.update(bundle, raw=True)
        else:
            self._handle = display(bundle, raw=True, display_id=True)

    def show_bar(self, share: float, note: str) -> None:
        bar = f'<progress value="{share:.3f}" style="width: 16em; margin-right: 1em"></progress>'
        self.show(f'<div class="{NO_MATH}">{bar}{escape(note)}</div>', note)
