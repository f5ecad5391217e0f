"""patch() and its targets."""
