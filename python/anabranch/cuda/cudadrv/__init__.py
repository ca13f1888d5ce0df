"""The places from which programs import Numba's classes of arrays and errors."""

from . import devicearray, driver, error

__all__ = ["devicearray", "driver", "error"]
