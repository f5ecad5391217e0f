"""The public functions: wrappers of the operators, with their argument checks and vmap rules."""
