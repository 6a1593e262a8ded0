"""Dictionaries: reading terms, and matching them in text."""
