"""From a network's scores to entities: tags, the CRF and decoding."""
