"""A tagger labels text for a smaller or simpler network, which an export then holds."""
