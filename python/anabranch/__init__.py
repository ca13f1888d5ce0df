"""Write a numerical program as if it were sequential, and run it on every core.

`jit` makes a NumPy function fast, loops and all, with the results that it had.
`kernel` compiles a function for the CPU's vector lanes and for GPUs. `flow` runs kernels and plain
functions as tasks, in parallel wherever their data allows. `world` gives the ranks of an MPI job
and their collectives. `linalg` solves dense systems, `conv` convolves, and `regrid` moves fields
between grids.

Programs call the classes `Codelet`, `Shard` and `Tape`. The others are here for annotations,
`isinstance` and `except`, and their constructors are not part of the interface.
"""

from . import conv, linalg, regrid
from ._codelet import Codelet
from ._counters import counters
from ._device_array import DeviceArray, from_dlpack
from ._errors import (
    ArgumentError,
    CommArgumentError,
    CommError,
    CompileError,
    Error,
    KernelError,
    TaskError,
)
from ._flow import Flow, flow
from ._handles import Access, Handle, Tiles
from ._intrinsics import (
    atomic,
    ballot,
    barrier,
    fence,
    fma,
    global_id,
    global_size,
    group_id,
    lane_id,
    local_array,
    local_id,
    local_size,
    num_groups,
    random_bits,
    random_normal,
    random_uniform,
    shared_array,
    shuffle,
    shuffle_down,
    shuffle_up,
    shuffle_xor,
    vote_all,
    vote_any,
    work_dim,
)
from ._jit import Jitted, jit, prange
from ._kernel import (
    CompiledKernel,
    CompiledLaunch,
    DeviceFunction,
    Kernel,
    compile_device,
    compile_kernel,
    device,
    kernel,
)
from ._layout import Layout
from ._library import DeviceStream, DeviceView
from ._native import VERSION as __version__
from ._native import Launch, Notifier
from ._on_devices import to_device
from ._ranks import Communicator, world
from ._settings import configure, devices
from ._shard import Shard
from ._tape import Tape, Variable
from ._tasks import Task
from ._types import (
    bool_,
    boolean,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    intp,
    uint8,
    uint16,
    uint32,
    uint64,
    uintp,
)
from ._vectorize import Vectorized, vectorize

__all__ = [
    "Access",
    "ArgumentError",
    "Codelet",
    "CommArgumentError",
    "CommError",
    "Communicator",
    "CompileError",
    "CompiledKernel",
    "CompiledLaunch",
    "DeviceArray",
    "DeviceFunction",
    "DeviceStream",
    "DeviceView",
    "Error",
    "Flow",
    "Handle",
    "Jitted",
    "Kernel",
    "KernelError",
    "Launch",
    "Layout",
    "Notifier",
    "Shard",
    "Tape",
    "Task",
    "TaskError",
    "Tiles",
    "Variable",
    "Vectorized",
    "__version__",
    "atomic",
    "ballot",
    "barrier",
    "bool_",
    "boolean",
    "compile_device",
    "compile_kernel",
    "complex64",
    "complex128",
    "configure",
    "conv",
    "counters",
    "device",
    "devices",
    "fence",
    "float16",
    "float32",
    "float64",
    "flow",
    "fma",
    "from_dlpack",
    "global_id",
    "global_size",
    "group_id",
    "int8",
    "int16",
    "int32",
    "int64",
    "intp",
    "jit",
    "kernel",
    "lane_id",
    "linalg",
    "local_array",
    "local_id",
    "local_size",
    "num_groups",
    "prange",
    "random_bits",
    "random_normal",
    "random_uniform",
    "regrid",
    "shared_array",
    "shuffle",
    "shuffle_down",
    "shuffle_up",
    "shuffle_xor",
    "to_device",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "uintp",
    "vectorize",
    "vote_all",
    "vote_any",
    "work_dim",
    "world",
]
