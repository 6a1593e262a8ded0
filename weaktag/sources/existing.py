"""To be deleted when the sweeps no longer pass this on."""

find_tagger = None
