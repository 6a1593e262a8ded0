"""Training and tagging on Ray."""
