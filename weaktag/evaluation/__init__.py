"""Scores, the label audit and reports."""
