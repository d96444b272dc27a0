"""MLflow as a mirror of the run folder. Importing this loads neither MLflow nor torch."""

from runner.tracking.moves import follow_store
from runner.tracking.sweep import close_parent, open_parent
from runner.tracking.tracker import Tracker
from runner.tracking.uri import redact, resolve_uri, restore_uri

__all__ = [
    "Tracker",
    "close_parent",
    "follow_store",
    "open_parent",
    "redact",
    "resolve_uri",
    "restore_uri",
]
