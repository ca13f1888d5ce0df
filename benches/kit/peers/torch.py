"""PyTorch, eager. It has no stencil here, since that would take several passes."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from kernel_cases import Array
from measure import Side

from . import repeated

VERSION = torch.__version__
VIEWS = {"torch.from_dlpack": torch.from_dlpack}

matmul, cholesky = torch.matmul, torch.linalg.cholesky
device = torch.device("cpu")


def start(gpu: int | None) -> None:
    global device
    if gpu is not None:
        device = torch.device("cuda", gpu)
        torch.cuda.set_device(device)
        VIEWS["torch.as_tensor"] = partial(torch.as_tensor, device=device)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    # TF32 keeps 10 bits of each factor, which is other work than float32.
    torch.backends.cudnn.allow_tf32 = False


def put(array: Array) -> Any:
    return torch.from_numpy(array).to(device, copy=True)


def get(array: Any) -> Array:
    return array.cpu().numpy()


def wait(array: Any = None) -> Any:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return array


def add_one(array: Any) -> None:
    array.add_(1)


def convolve(x: Any, w: Any) -> Any:
    return torch.nn.functional.conv2d(x, w, padding=1)


def saxpy(y: Array, x: Array, a: float) -> Iterator[Side]:
    out = put(y)
    yield Side(repeated(wait, partial(out.add_, put(x), alpha=float(a))), partial(get, out))


def total(out: Array, x: Array) -> Iterator[Side]:
    on_out = put(out)
    add_up = partial(torch.sum, put(x), 0, keepdim=True, out=on_out)
    yield Side(repeated(wait, add_up), partial(get, on_out))


def upload(x: Array) -> Iterator[Side]:
    out = put(np.zeros_like(x))
    yield Side(repeated(wait, out.copy_, torch.from_numpy(x)), partial(get, out))


def download(x: Array) -> Iterator[Side]:
    out = np.zeros_like(x)
    yield Side(repeated(wait, torch.from_numpy(out).copy_, put(x)), lambda: out)
