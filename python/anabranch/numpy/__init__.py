"""NumPy's interface on lazy arrays: `import anabranch.numpy as np`.

Operations are recorded, fused and run on every core when a value is needed. A function that is not
built here is left to NumPy, and counted in `anabranch.counters()["fallbacks"]`.
"""

import typing as _t

# Importing these registers their functions.
from . import (  # noqa: F401
    _conversion,
    _creation,
    _einsum,
    _elementwise,
    _factorisations,
    _histograms,
    _joins,
    _mirror,
    _ndarray,
    _products,
    _reductions,
    _views,
)

if _t.TYPE_CHECKING:
    from numpy import *  # noqa: F403

_ndarray.complete_class()
_mirror.install(globals())
