"""What a network reads: pieces, batches and cached features."""
