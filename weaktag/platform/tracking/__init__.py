"""Logging runs and sweeps to MLflow."""
