"""`gridwarp run`, `check` and `selftest`, as a shell starts them."""
