"""What `numba.cuda` has and this package lacks, and what to write instead."""

import sys
from typing import Any, NoReturn

from .._errors import Error


class Missing(Error, AttributeError):
    """A part of Numba's interface that Anabranch does not have."""


_GROUPS = {
    "cg this_grid sync_group coop": (
        "the blocks of a grid cannot wait for each other, so split the kernel into two launches"
    ),
    "declare_device CUSource PTXSource Cubin Fatbin Archive Object LTOIR LinkableCode jit(link)": (
        "kernels cannot link CUDA code, so write that function with `@cuda.jit(device=True)`"
    ),
    """compile compile_all compile_ptx compile_for_current_device compile_ptx_for_current_device
    inspect_asm inspect_llvm inspect_sass inspect_sass_cfg inspect_types inspect_lto_ptx
    compile_device nvvm get_regs_per_thread get_shared_mem_per_block get_const_mem_size
    get_local_mem_per_thread get_max_threads_per_block""": (
        "`anabranch.compile_kernel(function, types, target)` gives a kernel's source and assembly"
    ),
    "__cuda_array_interface__": "this array is not in a GPU's memory, so copy it through NumPy",
    "device_ctypes_pointer gpu_data voidptr external_stream handle": (
        "CUDA's handles are not given out, so pass arrays, which `__cuda_array_interface__` shares"
    ),
    "get_ipc_handle open_ipc_array IpcHandle": (
        "processes share no device memory, so send what `copy_to_host()` gives"
    ),
    """set_memory_manager BaseCUDAMemoryManager HostOnlyCUDAMemoryManager GetIpcHandleMixin
    MemoryPointer MappedMemory PinnedMemory""": (
        "Anabranch manages device memory itself, within `anabranch.configure(device_memory=...)`"
    ),
    "runtime driver": "no CUDA runtime is used, and `cuda.detect()` shows what is",
    "bfloat16 bf16 fp8": "use `float16` or `float32`",
    "extending": (
        "take `overload` from `numba.extending`, and for the rest write device functions, and pass "
        "named tuples or records"
    ),
    "simulator": "kernels run on the CPU as they are, and `ANABRANCH_DEVICES=cpu` keeps them there",
}
_ADVICE = {name: advice for names, advice in _GROUPS.items() for name in names.split()}


def refuse(path: str) -> NoReturn:
    """Raise the error for a name such as "cg" or "atomic.mul"."""
    name = path.rpartition(".")[2]
    if name.startswith("_") and name not in _ADVICE:
        raise AttributeError(f"`{path}` does not exist")
    usual = "Anabranch's page on `anabranch.cuda` lists what there is"
    if path.startswith("libdevice."):
        usual = "write it with the functions of `math`"
    message = f"`anabranch.cuda` has no `{path}`: {_ADVICE.get(name, usual)}"
    # `from ... import` would replace an `AttributeError` with one that gives no advice.
    if name in _ADVICE and sys._getframe(2).f_code.co_name == "_handle_fromlist":
        raise ImportError(message)
    raise Missing(message)


class Namespace(type):
    """The type of classes such as `cuda.atomic`, which only hold functions."""

    def __getattr__(cls, name: str) -> Any:
        refuse(f"{cls.__name__}.{name}")


class Partial:
    """The base of classes that have fewer members than Numba's."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        refuse(f"{type(self).__name__}.{name}")
