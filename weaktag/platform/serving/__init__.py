"""The endpoint of `weaktag serve`."""
