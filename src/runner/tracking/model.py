"""Writing a policy as an MLflow model. `serving` loads it."""

import platform
import shutil
from importlib.metadata import version
from pathlib import Path

import yaml

_PACKAGES = ("gail-runner", "torch", "stable-baselines3", "gymnasium", "numpy", "pandas")


def write_model(target: Path, policy_file: Path, run_id: str) -> None:
    """Fill the folder `target`. This is what `mlflow.pyfunc.save_model` writes, without the
    seconds that it spends on imports and on working out requirements."""
    import mlflow
    from mlflow.models import Model

    python = platform.python_version()
    # A local version such as +cpu cannot be installed by name.
    requirements = [f"{name}=={version(name).partition('+')[0]}" for name in _PACKAGES]
    requirements.append(f"mlflow=={mlflow.__version__}")
    environments = {
        "python_env.yaml": {
            "python": python,
            "build_dependencies": ["pip"],
            "dependencies": ["-r requirements.txt"],
        },
        "conda.yaml": {
            "name": "policy",
            "channels": ["conda-forge"],
            "dependencies": [f"python={python}", "pip", {"pip": requirements}],
        },
    }
    for name, environment in environments.items():
        (target / name).write_text(yaml.safe_dump(environment))
    (target / "requirements.txt").write_text("\n".join(requirements) + "\n")
    shutil.copyfile(policy_file, target / "policy.zip")
    model = Model(artifact_path="model", run_id=run_id)
    model.add_flavor(
        "python_function",
        loader_module="runner.tracking.serving",
        data="policy.zip",
        python_version=python,
        env={"virtualenv": "python_env.yaml", "conda": "conda.yaml"},
    )
    model.save(str(target / "MLmodel"))
