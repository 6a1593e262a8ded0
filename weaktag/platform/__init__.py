"""The store, runners, runs, sweeps and tracking. Nothing else imports Ray, MLflow or Optuna."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

MLFLOW_SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_CONFIGURE_LOGGING": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # Its retries take minutes.
    "MLFLOW_UV_AUTO_DETECT": "false",  # It would upload the working folder's uv.lock and pyproject.toml.
    "MLFLOW_LOCK_MODEL_DEPENDENCIES": "false",  # It would ask a package index.
}
"""For MLflow's environment, wherever it may be imported. Ray Tune imports it too."""


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set variables for a while, so that a program which calls weaktag keeps its own settings."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
