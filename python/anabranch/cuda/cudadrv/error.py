"""Errors that programs catch when they look for a GPU."""

from ..._errors import KernelError as CudaDriverError


class CudaSupportError(ImportError):
    """Numba raises it where there is no GPU. Here the CPU will do, so nothing raises it."""


__all__ = ["CudaDriverError", "CudaSupportError"]
