"""Whole-array operations, where programs import them from."""

from . import transpose

__all__ = ["transpose"]
