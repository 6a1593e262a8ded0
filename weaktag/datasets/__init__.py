"""The corpus, its readers and writers, dictionaries and the benchmark catalogue."""
