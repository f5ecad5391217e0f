"""gridwarp's own functions."""
