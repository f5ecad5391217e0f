"""Building, compiling, exporting and loading."""
