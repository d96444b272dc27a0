from pathlib import Path

import pytest


@pytest.fixture
def write():
    """Write a user's config file under conf/ in the launch folder."""

    def write(name, text):
        path = Path("conf", f"{name}.yaml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    return write
