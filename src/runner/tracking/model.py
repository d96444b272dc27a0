"""Storing a policy as an MLflow model. `serving` loads it."""

import platform
from importlib.metadata import version
from pathlib import Path

import yaml

from runner.tracking.store import Store

_PACKAGES = ("gail-runner", "torch", "stable-baselines3", "gymnasium", "numpy", "pandas")


def log_model(store: Store, run_id: str, policy_file: Path) -> None:
    """What `mlflow.pyfunc.save_model` would write, without the time that its imports take."""
    import mlflow
    from mlflow.models import Model

    python = platform.python_version()
    # A local version such as +cpu cannot be installed by name.
    requirements = [f"{name}=={version(name).partition('+')[0]}" for name in _PACKAGES]
    requirements.append(f"mlflow=={mlflow.__version__}")
    pip = {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    packages = [f"python={python}", "pip", {"pip": requirements}]
    conda = {"name": "policy", "channels": ["conda-forge"], "dependencies": packages}
    model = Model(artifact_path="model", run_id=run_id).add_flavor(
        "python_function",
        loader_module="runner.tracking.serving",
        data=policy_file.name,
        python_version=python,
        env={"virtualenv": "python_env.yaml", "conda": "conda.yaml"},
    )
    texts = {
        "python_env.yaml": yaml.safe_dump(pip),
        "conda.yaml": yaml.safe_dump(conda),
        "requirements.txt": "\n".join(requirements) + "\n",
        "MLmodel": model.to_yaml(),
    }
    store.attach_texts(run_id, texts, "model")
    store.attach(run_id, [policy_file], "model")
