import subprocess
import sys

import pytest

from runner.errors import InputError
from runner.tracking import redact, resolve_uri, restore_uri


def test_the_setting_beats_the_environment_which_beats_the_default(tmp_path, monkeypatch):
    assert resolve_uri(None) == f"sqlite:///{tmp_path}/mlflow.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:5000")
    assert resolve_uri(None) == "http://127.0.0.1:5000"
    assert resolve_uri("sqlite:///a/b.db?timeout=9") == f"sqlite:///{tmp_path}/a/b.db?timeout=9"


@pytest.mark.parametrize(
    ("uri", "cause"),
    [
        ("./mlruns", "names a folder"),
        ("file:///data/mlruns", "names a folder"),
        ("htp://me:hunter2@127.0.0.1", "no MLflow store"),
        ("localhost:5000", "no MLflow store"),
        ("sqlite:///:memory:", "no database file"),
        ("sqlite://mlflow.db", "no database file"),
        ("sqlite:///.", "is a folder"),
        ("sqlite:///a%20b/mlflow.db", "cannot hold"),
        ("http://", "no valid host"),
        ("http://me:hunter2/x@127.0.0.1", "no valid host"),
        ("http://me:hunter2 x@127.0.0.1", "space"),
    ],
)
def test_a_uri_that_can_never_work_is_refused_without_its_password(uri, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        resolve_uri(uri)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://me:hunter2@host:5000/x", "https://me:***@host:5000/x"),
        ("https://t0ken@host", "https://***@host"),
        ("https://:t0ken@host", "https://:***@host"),
        ("https://me@corp.example:pw@host", "https://me@corp.example:***@host"),
        ("postgresql://me:p@ss/w:rd@host/db", "postgresql://me:***@host/db"),
        ("postgresql://me:12/34@host/db?role=a@b", "postgresql://me:***@host/db?role=a@b"),
        ("mysql://host:3306/db?password=a@b&ssl=1", "mysql://host:3306/db?password=***&ssl=1"),
        ("mssql+pyodbc:///?odbc_connect=PWD%3Dx", "mssql+pyodbc:///?odbc_connect=***"),
        ("no 'http://a:b@c', 'http://d:e@f'", "no 'http://a:***@c', 'http://d:***@f'"),
        ("http://a:1,http://d:e@f", "http://a:1,http://d:***@f"),
    ],
)
def test_secrets_are_hidden(text, expected):
    assert redact(text) == expected
    assert redact(expected) == expected


@pytest.mark.parametrize(
    "text", ["sqlite:////home/me@corp/a:b/mlflow.db", "http://[::1]:5000", "postgresql://me@host/d"]
)
def test_what_is_no_secret_is_kept(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    ("saved", "environment", "expected"),
    [
        ("https://me:***@host", "https://me:new@host/", "https://me:new@host/"),
        ("https://me:***@host", "https://me:pw@elsewhere", "https://host"),
        ("https://***@host", "", "https://host"),
        ("postgresql://me:***@host/db?password=***&a=1", "", "postgresql://me@host/db?a=1"),
        ("https://host", "https://elsewhere", "https://host"),
    ],
)
def test_secrets_come_back_only_for_the_same_store(monkeypatch, saved, environment, expected):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", environment)
    assert restore_uri(saved) == expected
    assert resolve_uri(saved) == expected


def test_the_package_imports_neither_mlflow_nor_torch():
    code = "import sys, runner.tracking; print({'mlflow', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
