"""Names for dtypes that are not plain numbers, by which ranks tell each other of them."""

import ast
from functools import lru_cache
from typing import Any

import numpy as np


@lru_cache(maxsize=256)
def name_of(dtype: np.dtype[Any]) -> str:
    """Equal dtypes have the same."""
    name = dtype.str if dtype.names is None else repr(np.lib.format.dtype_to_descr(dtype))
    if named(name) != dtype:
        raise TypeError(f"the dtype {dtype} has no name that other ranks would understand")
    return name


@lru_cache(maxsize=256)
def named(name: str) -> np.dtype[Any]:
    is_record = name.startswith("[")
    return np.lib.format.descr_to_dtype(ast.literal_eval(name)) if is_record else np.dtype(name)
