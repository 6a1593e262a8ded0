"""Finding wrong and missing labels, and what to annotate next."""
