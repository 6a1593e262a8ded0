"""Sweeps: from a YAML file, through trials on Ray Tune, to a leaderboard or a table."""
