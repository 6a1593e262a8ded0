"""Ways of learning from weak labels. Each asks a runner for fits and combines their results."""
