"""Encoders with their heads: frozen, fine-tuned and the BiLSTM."""
