"""The example in examples/plugin. test_install.py runs a copy of it against the wheel."""

import ast
import sys
from pathlib import Path

import pytest

from running import QUIET, finish, resume, tiny

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples" / "plugin"
CONFIG_DIR = f"--config-dir={EXAMPLE / 'conf'}"


@pytest.fixture(autouse=True)
def _importable(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)


def test_it_is_short_uses_public_names_and_is_the_code_in_the_manual():
    text = (EXAMPLE / "red.py").read_text()
    assert len(text.splitlines()) < 80
    nodes = list(ast.walk(ast.parse(text)))
    modules = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    modules |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert modules - sys.stdlib_module_names == {"runner", "torch"}
    assert text in (ROOT / "docs" / "extending.md").read_text()


@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_it_resumes_exactly_on_the_simulated_device(learner):
    words = [CONFIG_DIR, *tiny("example", learner), "learner.lr_decay=0", "learner.fast=false"]
    whole = finish("whole", *words, "total_steps=72")
    finish("run", *words, "device=simulated")
    assert resume("run", total_steps=72).weights_sha256 == whole.weights_sha256


@pytest.mark.slow
def test_it_learns_pendulum_with_its_defaults():
    assert finish("run", CONFIG_DIR, "algo=example", *QUIET, "eval.every=0").score >= 0.9
