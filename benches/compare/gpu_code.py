"""Counts in what NVRTC and Clang make of our kernels, beside the same kernels written by hand."""

import ctypes
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from runs import OURS, TARGET, line, verdict

BY_HAND = Path(__file__).parent.parent / "peers" / "by_hand.cu"
KERNELS = ("saxpy", "stencil", "mandelbrot", "black_scholes", "n_body")
PRODUCTS = ("product_f32", "product_f64", "product_of_tiles")


def from_nvidia(name: str) -> Path:
    return next((TARGET / "venv").glob(f"lib/*/site-packages/nvidia/*/*/{name}"))


def output(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True
    ).stdout


def sass(cubin: Path) -> list[str]:
    """Its instructions, without the trap and the padding after its last exit."""
    found = re.findall(r"^\s+/\*\w+\*/\s+(.*);", output(from_nvidia("nvdisasm"), "-c", cubin), re.M)
    return [text for text in found if not text.startswith("NOP")][:-1]


def amdgpu(assembly: str) -> list[str]:
    return re.findall(r"^\t((?:[sv]|ds|global|flat|buffer|scratch)_\w+.*)", assembly, re.M)


def ours(target: str, path: Path) -> list[str]:
    if target == "sm_90":
        return sass(path.with_suffix(".binary"))
    return amdgpu(path.with_suffix(".assembly").read_text())


def by_hand(target: str, name: str, folder: Path) -> list[str]:
    choice = f"-D{name.upper()}"
    if target != "sm_90":
        flags = ["-xhip", "-S", "-O3", "--cuda-device-only", "-nogpuinc", "-nogpulib", "-o", "-"]
        return amdgpu(output("clang-19", *flags, f"--offload-arch={target}", choice, BY_HAND))
    nvrtc = ctypes.CDLL(str(from_nvidia("libnvrtc.so.13")))
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    options = (ctypes.c_char_p * 2)(f"-arch={target}".encode(), choice.encode())
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), BY_HAND.read_bytes(), None, 0, None, None)
    if nvrtc.nvrtcCompileProgram(program, 2, options):
        raise SystemExit(f"error: NVRTC refused {BY_HAND}")
    nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size))
    nvrtc.nvrtcGetCUBIN(program, cubin := ctypes.create_string_buffer(size.value))
    (folder / "by_hand").write_bytes(cubin.raw)
    return sass(folder / "by_hand")


def share_of_multiply_adds(code: list[str]) -> float:
    """Between the two barriers or branches that have the most. A packed one is two."""
    steps = re.split(r"^.*(?:BAR\.|BRA|s_barrier|s_cbranch).*$", "\n".join(code), flags=re.M)
    step = max(steps, key=lambda text: len(re.findall(r"FMA|_fma", text))).strip().splitlines()
    packed = sum("v_pk_fma" in text for text in step)
    return (packed + sum(bool(re.search(r"FMA|_fma", text)) for text in step)) / (
        packed + len(step)
    )


def counts(_rounds: int) -> Iterator[str]:
    for kind, target in (("cuda", "sm_90"), ("hip", "gfx90a")):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            output(OURS / "gpu_code", f"{kind}:{target}", folder)
            code = {kernel: ours(target, folder / kernel) for kernel in KERNELS + PRODUCTS}
            spill = re.compile(r"\b(STL|LDL|scratch_|buffer_store|v_writelane|v_accvgpr_write)")
            spills = sum(bool(spill.search(text)) for each in code.values() for text in each)
            work = f"instructions that spill, in {len(code)} kernels, {target}"
            yield line(work, str(spills), "", "", "", "0", verdict(spills == 0))
            for kernel in PRODUCTS:
                share = share_of_multiply_adds(code[kernel])
                work = f"multiply-adds in the inner step, {kernel.replace('_', ' ')}, {target}"
                yield line(work, f"{share:.0%}", "", "", "", "60%", verdict(share >= 0.6))
            for kernel in KERNELS[:2]:
                mine, theirs = len(code[kernel]), len(by_hand(target, kernel, folder))
                cells = str(mine), "by hand", str(theirs), f"**{theirs / mine:.2f}**", "0.67"
                yield line(
                    f"instructions of {kernel}, {target}", *cells, verdict(mine <= 1.5 * theirs)
                )
