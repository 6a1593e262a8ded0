"""A fit, and the loop that trains it."""
