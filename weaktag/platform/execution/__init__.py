"""Where fits train, and the store that keeps them."""
