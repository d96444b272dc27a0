"""Which store a run goes to, and keeping the secrets in its URI out of everything else."""

import os
import re
from importlib.metadata import entry_points
from pathlib import Path
from urllib.parse import unquote, urlsplit

from runner.errors import InputError

HIDDEN = "***"

_SQLITE = re.compile(r"(sqlite(?:\+\w+)?:///)([^?]*)(.*)", re.DOTALL)
_SCHEMES = {"http", "https", "sqlite", "postgresql", "mysql", "mssql", "databricks"}
_EXAMPLES = "Set tracking.uri to a database, such as sqlite:///mlflow.db, or to http://HOST:PORT."

_PASSWORD = re.compile(
    r"""(://[^\s/:]*:)                  # the user name
    (?!\d+(?:/[^\s@?]*)?\?\w+=)         # not a port, with an @ later in the query
    (?:(?!://)[^\s@])*@                 # the password, where people leave : and / unescaped
    (?:(?:(?!://)[^\s@?])*@)*           # and @ too
    """,
    re.VERBOSE,
)
_WEB_TOKEN = re.compile(r"(https?://)[^\s/:]+@(?![^\s/]*@)", re.IGNORECASE)
_SECRET_OPTION = re.compile(
    r"([?&;][\w.-]*(?:pass|pwd|token|secret|key|sig|credential|auth|odbc_connect)[\w.-]*=)"
    r"[^\s&'\"]+",
    re.IGNORECASE,
)


def resolve_uri(uri: str | None) -> str:
    """`uri`, else MLFLOW_TRACKING_URI, else mlflow.db here. SQLite paths become absolute."""
    source = "tracking.uri" if uri else "MLFLOW_TRACKING_URI"
    uri = restore_uri((uri or os.environ.get("MLFLOW_TRACKING_URI") or "").strip())
    uri = uri or "sqlite:///mlflow.db"
    scheme = uri.partition(":")[0].partition("+")[0] if ":" in uri or uri == "databricks" else ""
    if scheme == "sqlite":
        return _absolute_sqlite(uri, source)
    if scheme not in ("", "file") and re.search(r"\s", uri):
        raise InputError(f"{source} holds a space. Write it as %20.")
    setting = f"{source}={redact(uri)}"
    if scheme in ("", "file"):
        raise InputError(
            f"{setting} names a folder, and MLflow no longer keeps runs in one. {_EXAMPLES}"
        )
    if scheme not in _SCHEMES | entry_points(group="mlflow.tracking_store").names:
        # What has no known form may hold a password where `redact` does not look.
        raise InputError(f"{source} begins with '{scheme}:', which is no MLflow store. {_EXAMPLES}")
    if is_server(uri) and not _has_address(uri):
        raise InputError(
            f"{source} has no valid host and port. Write http://HOST:PORT, "
            "with any /, ? or # of a password percent-encoded."
        )
    return uri


def redact(text: str) -> str:
    """`text` with the passwords and tokens of its URIs replaced by ***."""
    text = _PASSWORD.sub(rf"\1{HIDDEN}@", text)
    text = _WEB_TOKEN.sub(rf"\1{HIDDEN}@", text)
    return _SECRET_OPTION.sub(rf"\1{HIDDEN}", text)


def restore_uri(saved: str) -> str:
    """A usable URI for a redacted one: with the secrets of MLFLOW_TRACKING_URI, or with none."""
    if HIDDEN not in saved:
        return saved
    full = os.environ.get("MLFLOW_TRACKING_URI", "").strip()
    if HIDDEN not in full and address(full).rstrip("/") == address(saved).rstrip("/"):
        return full
    return address(saved)


def address(uri: str) -> str:
    """`uri` without its secrets: what tells one store from another."""
    base, _, query = redact(uri).partition("?")
    # A server's user name goes too, or it would override MLFLOW_TRACKING_USERNAME.
    base = re.sub(r"(?<=://)[^/]*\*{3}@" if is_server(base) else r":\*{3}(?=@)", "", base)
    options = [option for option in query.split("&") if option and HIDDEN not in option]
    return f"{base}?{'&'.join(options)}" if options else base


def experiment_name(uri: str, name: str) -> str:
    """Databricks names an experiment by its path in the workspace."""
    return f"/Shared/{name}" if uri.startswith("databricks") and name[:1] != "/" else name


def is_server(uri: str) -> bool:
    return uri.startswith(("http:", "https:"))


def sqlite_file(uri: str) -> Path | None:
    match = _SQLITE.fullmatch(uri)
    return Path(match[2]) if match else None


def _absolute_sqlite(uri: str, source: str) -> str:
    match = _SQLITE.fullmatch(uri)
    if not match or match[2] in ("", ":memory:"):
        raise InputError(
            f"{source}={redact(uri)} names no database file. "
            "Write sqlite:///relative/mlflow.db or sqlite:////absolute/mlflow.db."
        )
    path = Path(match[2]).expanduser().resolve()
    if path.is_dir():
        raise InputError(f"The MLflow store {path} is a folder. {_EXAMPLES}")
    if "?" in str(path) or unquote(str(path)) != str(path):
        raise InputError(
            f"The MLflow store {path} has a ? or a %XX in its path, which a database URI "
            "cannot hold. Set tracking.uri to a file in another folder."
        )
    return f"{match[1]}{path}{match[3]}"


def _has_address(uri: str) -> bool:
    try:
        parts = urlsplit(uri)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
