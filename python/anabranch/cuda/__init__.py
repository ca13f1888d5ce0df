"""The interface of `numba.cuda`, for programs that then run on any GPU and on the CPU.

Change `from numba import cuda` to `from anabranch import cuda`. Kernels keep Numba's typing rules.
The types of `cuda.types`, and vector types such as `float32x3`, are also here by their own names.
"""

from typing import Any as _Any

from .. import _texts
from . import (
    _devices,
    _missing,
    _threads,
    _vectors,
    args,
    cudadrv,
    kernels,
    libdevice,
    random,
    types,
)
from ._allocation import (
    as_cuda_array,
    device_array,
    device_array_like,
    from_cuda_array_interface,
    is_cuda_array,
    mapped,
    pinned_array,
    pinned_array_like,
    to_device,
)
from ._arrays import DeviceNDArray
from ._atomics import atomic
from ._devices import (
    close,
    cuda_error,
    current_context,
    detect,
    get_current_device,
    gpus,
    is_available,
    is_bfloat16_supported,
    list_devices,
    require_context,
    select_device,
)
from ._jit import jit
from ._numbers import brev, cbrt, clz, ffs, fma, fp16, popc, selp
from ._streams import default_stream, event, event_elapsed_time, stream, synchronize
from ._threads import (
    blockDim,
    blockIdx,
    const,
    grid,
    gridDim,
    gridsize,
    laneid,
    literal_unroll,
    local,
    nanosleep,
    shared,
    syncthreads,
    syncthreads_and,
    syncthreads_count,
    syncthreads_or,
    threadfence,
    threadIdx,
    warpsize,
)
from ._ufuncs import Reduce, guvectorize, vectorize
from ._warps import (
    activemask,
    all_sync,
    any_sync,
    ballot_sync,
    eq_sync,
    lanemask_lt,
    match_all_sync,
    match_any_sync,
    shfl_down_sync,
    shfl_sync,
    shfl_up_sync,
    shfl_xor_sync,
    syncwarp,
)
from .args import In, InOut, Out
from .cudadrv import devicearray
from .cudadrv.error import CudaSupportError

# Numba compiles bytecode, so its programs do not keep the text of a function that `exec` made.
_texts.keep_compiled_texts()

reduce = Reduce
mapped_array = managed_array = pinned_array
mapped_array_like = pinned_array_like
legacy_default_stream = per_thread_default_stream = default_stream
is_supported_version = is_float16_supported = is_available
pinned = defer_cleanup = profiling = _devices.no_setting
profile_start = profile_stop = synchronize
threadfence_block = threadfence_system = threadfence
ldca = ldcg = ldcs = ldlu = ldcv = _threads.load
stcg = stcs = stwb = stwt = _threads.store

__all__ = [
    "CudaSupportError",
    "DeviceNDArray",
    "In",
    "InOut",
    "Out",
    "Reduce",
    "activemask",
    "all_sync",
    "any_sync",
    "args",
    "as_cuda_array",
    "atomic",
    "ballot_sync",
    "blockDim",
    "blockIdx",
    "brev",
    "cbrt",
    "close",
    "clz",
    "const",
    "cuda_error",
    "cudadrv",
    "current_context",
    "default_stream",
    "defer_cleanup",
    "detect",
    "device_array",
    "device_array_like",
    "devicearray",
    "eq_sync",
    "event",
    "event_elapsed_time",
    "ffs",
    "fma",
    "fp16",
    "from_cuda_array_interface",
    "get_current_device",
    "gpus",
    "grid",
    "gridDim",
    "gridsize",
    "guvectorize",
    "is_available",
    "is_bfloat16_supported",
    "is_cuda_array",
    "is_float16_supported",
    "is_supported_version",
    "jit",
    "kernels",
    "laneid",
    "lanemask_lt",
    "ldca",
    "ldcg",
    "ldcs",
    "ldcv",
    "ldlu",
    "legacy_default_stream",
    "libdevice",
    "list_devices",
    "literal_unroll",
    "local",
    "managed_array",
    "mapped",
    "mapped_array",
    "mapped_array_like",
    "match_all_sync",
    "match_any_sync",
    "nanosleep",
    "per_thread_default_stream",
    "pinned",
    "pinned_array",
    "pinned_array_like",
    "popc",
    "profile_start",
    "profile_stop",
    "profiling",
    "random",
    "reduce",
    "require_context",
    "select_device",
    "selp",
    "shared",
    "shfl_down_sync",
    "shfl_sync",
    "shfl_up_sync",
    "shfl_xor_sync",
    "stcg",
    "stcs",
    "stream",
    "stwb",
    "stwt",
    "synchronize",
    "syncthreads",
    "syncthreads_and",
    "syncthreads_count",
    "syncthreads_or",
    "syncwarp",
    "threadIdx",
    "threadfence",
    "threadfence_block",
    "threadfence_system",
    "to_device",
    "types",
    "vectorize",
    "warpsize",
]


def __getattr__(name: str) -> _Any:
    if name in types.__all__:
        return getattr(types, name)
    if name not in _vectors.VECTORS:
        _missing.refuse(name)
    return _vectors.VECTORS[name]
