"""The store, runners, runs, sweeps and tracking. Nothing else imports Ray, MLflow or Optuna."""
