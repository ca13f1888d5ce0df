"""A small GPU library on the stand-in drivers, which gives and takes arrays as CuPy does.

A stand-in runs a stream only when somebody waits for it. So what this library has queued has not
happened for a consumer that does not follow its stream.
"""

import ctypes
import os
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, Structure, byref, c_int, c_int64, c_size_t, c_void_p

import numpy as np

driver = ctypes.CDLL(os.environ["ANABRANCH_CUDA"])
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
_CALLS = {
    "allocate": ("cuMemAlloc_v2", "hipMalloc"),
    "free": ("cuMemFree_v2", "hipFree"),
    "pin": ("cuMemHostAlloc", "hipHostMalloc"),
    "upload": ("cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync"),
    "new_stream": ("cuStreamCreate", "hipStreamCreateWithFlags"),
    "new_event": ("cuEventCreate", "hipEventCreateWithFlags"),
    "record": ("cuEventRecord", "hipEventRecord"),
    "follow": ("cuStreamWaitEvent", "hipStreamWaitEvent"),
}


class Tensor(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int * 2),
        ("ndim", c_int),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


Deleter = CFUNCTYPE(None, c_void_p)


class Legacy(Structure):
    _fields_ = (("tensor", Tensor), ("context", c_void_p), ("deleter", Deleter))
    name = b"dltensor"


class Versioned(Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", c_void_p),
        ("deleter", Deleter),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    )
    name = b"dltensor_versioned"


def _python(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_new_capsule = _python("PyCapsule_New", ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)
_pointer = _python("PyCapsule_GetPointer", c_void_p, ctypes.py_object, ctypes.c_char_p)
_rename = _python("PyCapsule_SetName", c_int, ctypes.py_object, ctypes.c_char_p)
_USED = {Legacy: b"used_dltensor", Versioned: b"used_dltensor_versioned"}

# The tensors that consumers have, by address.
lent = {}
_delete = Deleter(lambda address: lent.pop(address) and None)


class Gpu:
    def __init__(self, name):
        self.name, (kind, number) = name, name.split(":")
        self.is_hip, self.number = kind == "hip", int(number)
        self.dlpack = 10 if self.is_hip else 2, self.number
        if not self.is_hip:
            device, self._context = c_int(), c_void_p()
            driver.cuInit(0)
            driver.cuDeviceGet(byref(device), self.number)
            driver.cuDevicePrimaryCtxRetain(byref(self._context), device)
        self.stream = self.make("new_stream", 1)

    @contextmanager
    def _current(self):
        if self.is_hip:
            driver.hipSetDevice(self.number)
            yield
            driver.hipSetDevice(0)
        else:
            driver.cuCtxPushCurrent_v2(self._context)
            yield
            driver.cuCtxPopCurrent_v2(byref(c_void_p()))

    def call(self, name, *arguments):
        words = [c_size_t(one) if isinstance(one, int) else one for one in arguments]
        with self._current():
            assert getattr(driver, _CALLS[name][self.is_hip])(*words) == 0

    def make(self, name, *arguments):
        made = c_void_p()
        self.call(name, byref(made), *arguments)
        return made.value

    def write(self, address, values, stream=None):
        """Only queues the copy."""
        data, stream = values.tobytes(), stream or self.stream
        pinned = self.make("pin", len(data), 0)
        ctypes.memmove(pinned, data, len(data))
        is_null = self.is_hip and stream == LEGACY_STREAM
        self.call("upload", address, pinned, len(data), 0 if is_null else stream)


def memory(address, shape, dtype):
    """What is there now, with no wait. A stand-in's memory is the host's."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


class Array:
    """It offers no protocol. `now` is its memory, which its `values` have yet to reach."""

    def __init__(self, gpu, values, stream=None):
        self.gpu, self.stream, self.is_read_only = gpu, stream or gpu.stream, False
        self.now = memory(gpu.make("allocate", values.nbytes), values.shape, values.dtype)
        self.changes = {}
        self.write(values)

    def write(self, values):
        self.gpu.write(self.now.ctypes.data, np.asarray(values, self.now.dtype), self.stream)

    def view(self, function):
        made = object.__new__(type(self))
        made.__dict__ = self.__dict__ | {"now": function(self.now)}
        return made

    def __getitem__(self, index):
        return self.view(lambda now: now[index])

    def changed(self, **changes):
        """The same, with other entries in what it says of itself."""
        made = self[...]
        made.changes = changes
        return made

    def free(self):
        """The stand-in ends the process if queued work still uses it."""
        self.gpu.call("free", self.now.ctypes.data)


class WithInterface(Array):
    @property
    def __cuda_array_interface__(self):
        own = {"data": (self.now.ctypes.data, self.is_read_only), "stream": self.stream}
        return self.now.__array_interface__ | own | self.changes


class WithDlpack(Array):
    def __dlpack_device__(self):
        return self.changes.get("device", self.gpu.dlpack)

    def __dlpack__(self, *, stream, max_version):
        assert max_version[0] == 1
        version = self.changes.get("version", (1, 1))
        flags = self.changes.get("flags", int(self.is_read_only))
        return self._capsule(Versioned(version=version, flags=flags), stream)

    def _capsule(self, managed, stream):
        event, now = self.gpu.make("new_event", 2), self.now
        self.gpu.call("record", event, self.stream)
        self.gpu.call("follow", stream, event, 0)
        shape = (c_int64 * now.ndim)(*now.shape)
        strides = (c_int64 * now.ndim)(*(step // now.itemsize for step in now.strides))
        element = "iuf__cb".index(now.dtype.kind), 8 * now.itemsize, 1
        managed.deleter, managed.tensor = (
            _delete,
            Tensor(
                now.ctypes.data - 64,
                self.__dlpack_device__(),
                now.ndim,
                *self.changes.get("element", element),
                shape,
                None if now.flags.c_contiguous else strides,
                64 + self.changes.get("shift", 0),
            ),
        )
        lent[ctypes.addressof(managed)] = managed, shape, strides
        return _new_capsule(ctypes.addressof(managed), managed.name, None)


class WithOnlyLegacyDlpack(WithDlpack):
    def __dlpack__(self, *, stream):
        return self._capsule(Legacy(), stream)


class WithLegacyDlpack(WithOnlyLegacyDlpack):
    @property
    def __cuda_array_interface__(self):
        """Only enough to say whether it can be written, so that the capsule must serve."""
        return {"data": (self.now.ctypes.data, self.is_read_only)}


class Convertible(WithDlpack):
    """As JAX's arrays are, it is read-only, and NumPy can copy it."""

    def __init__(self, gpu, values):
        super().__init__(gpu, values)
        self.values, self.is_read_only = values, True

    def __array__(self, dtype=None, copy=None):
        return np.array(self.values, dtype)


class Borrowed:
    """A contiguous array that this library has taken through DLPack."""

    def __init__(self, array, form=Versioned, **asked):
        capsule = array.__dlpack__(max_version=(1, 1) if form is Versioned else None, **asked)
        self.managed = form.from_address(_pointer(capsule, form.name))
        _rename(capsule, _USED[form])
        tensor = self.managed.tensor
        self.address, self.device = tensor.data + tensor.byte_offset, tuple(tensor.device)
        dtype = f"{'iuf__cb'[tensor.code]}{tensor.bits // 8}"
        self.now = memory(self.address, tensor.shape[: tensor.ndim], dtype)
        assert [s * self.now.itemsize for s in tensor.strides[: tensor.ndim]] == [*self.now.strides]

    def let_go(self):
        self.managed.deleter(ctypes.addressof(self.managed))
