"""Both back ends without torch."""
