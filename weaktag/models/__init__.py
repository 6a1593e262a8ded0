"""Encoders, heads, decoders, the training loop and the saved tagger."""
