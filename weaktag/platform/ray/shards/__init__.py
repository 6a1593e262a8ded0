"""Inputs too large for one process: files that are read apart, and the folder of shards made of them."""
