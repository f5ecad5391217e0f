"""A pickle finds a function by the name of its module, so those names must last."""

import sys

import torch.nn.functional as F

# Where pickles of formats 1 and 2 look for the public functions.
_FORMER_MODULES = ("_attention", "_build", "_decompositions", "_functional", "_resizing")


def register() -> None:
    package = sys.modules["gridwarp"]
    # New pickles name only the package.
    for function in filter(callable, map(vars(package).get, package.__all__)):
        function.__module__ = package.__name__
    sys.modules.update({f"gridwarp.{name}": package for name in _FORMER_MODULES})
    # Format 1's patch put functions of its own in the place of these.
    vars(package._patch).update(grid_sample=F.grid_sample, affine_grid=F.affine_grid)
