"""A tagger in other programs' formats."""
