"""The places from which programs import Numba's classes of arrays and errors."""

from typing import Any

from .. import _missing
from . import devicearray, driver, error

__all__ = ["devicearray", "driver", "error"]


def __getattr__(name: str) -> Any:
    _missing.refuse(f"cudadrv.{name}")
