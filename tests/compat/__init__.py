"""The functions that follow another library."""
