"""What the machine has, which device to prove, and which peers work."""

import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from step import Kit

PACKAGES = re.compile(r"numpy|cupy|numba|torch$|jax|nvidia|cuda|rocm", re.IGNORECASE)
VARIABLES = re.compile(r"ANABRANCH_|POCL_|LD_LIBRARY_PATH|(CUDA|ROCM|HIP)_(PATH|HOME|VISIBLE)|CC$")


def anabranch(*words: str, kinds: str | None) -> subprocess.CompletedProcess[str]:
    """Runs the command on these kinds of device, or on its default ones. Warnings go to the log."""
    settings = {name: value for name, value in os.environ.items() if name != "ANABRANCH_DEVICES"}
    settings |= {"ANABRANCH_DEVICES": kinds} if kinds else {}
    command = [sys.executable, "-m", "anabranch", *words]
    return subprocess.run(command, env=settings, stdout=subprocess.PIPE, encoding="utf-8")


def host_bytes() -> int:
    """The memory that is available, within the limit of a container."""
    sizes = [1024 * int(re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[1])]
    for limit in "memory.max", "memory/memory.limit_in_bytes":
        with suppress(OSError, ValueError):
            sizes.append(int(Path("/sys/fs/cgroup", limit).read_text()))
    return min(sizes)


def describe(kit: Kit) -> None:
    found = {(d.name or "", d.version) for d in importlib.metadata.distributions()}
    lines = [sys.executable, f"C compiler: {shutil.which('cc')}"]
    lines += [f"{name} {version}" for name, version in sorted(found) if PACKAGES.match(name)]
    lines += [f"{name}={value}" for name, value in os.environ.items() if VARIABLES.match(name)]
    text = f"Python {platform.python_version()}, {platform.platform()}"
    kit.row("the system", text, details="\n".join(lines))
    with kit.attempt("the package"):
        import anabranch as ab

        kit.row("the package", f"{ab.__version__}, {host_bytes() / 2**30:.0f} GiB of host memory")
    for tool in filter(shutil.which, ["nvidia-smi", "rocm-smi"]):
        with kit.attempt(tool, "absent"):
            said = subprocess.run([tool], capture_output=True, text=True, timeout=10)
            kit.row(tool, details=said.stdout + said.stderr)


def choose_device(kit: Kit) -> None:
    """Takes the device that was asked for, or a GPU, or any OpenCL device, or only the CPU."""

    def listed(kinds: str | None) -> dict:
        work = f"`anabranch devices` for {kinds or 'the default kinds'}"
        kit.doing(work)
        ran = anabranch("devices", "--json", kinds=kinds)
        ran.check_returncode()
        found = json.loads(ran.stdout)
        lines = [f"{key}: {json.dumps(one)}" for key in found for one in found[key]]
        kit.row(work, details="\n".join(lines), devices=found)
        return found

    def name(device: dict) -> str:
        return f"{device['kind']}:{device['number']}" if "number" in device else "cpu"

    def first_of(found: dict) -> dict | None:
        if kit.device:
            return next((d for d in found["devices"] if kit.device in (name(d), d["kind"])), None)
        return next((d for d in found["devices"] if d["kind"] != "cpu"), None)

    default = listed("cpu" if kit.device == "cpu" else None)
    device = first_of(default) or first_of(listed("cpu,opencl"))
    if kit.device and not device:
        raise LookupError(f"there is no usable device {kit.device!r}: the details say why")
    cpu = next(d for d in default["devices"] if d["kind"] == "cpu")
    device = device or cpu
    cpus = ["cpu", *(name(d) for d in default["unused"] if "it is the CPU" in d["reason"])]
    for unusable in (d for d in default["unused"] if d["kind"] != "opencl"):
        kit.row(name(unusable), unusable["reason"], "failed")
    chosen = {
        "device": name(device),
        "kinds": ",".join(sorted({"cpu", device["kind"]})),
        "is_gpu": name(device) not in cpus,
        "device_bytes": device.get("free_bytes") or host_bytes(),
        "cores": cpu["threads"],
    }
    text = f"{name(device)}, {device['name']}{'' if chosen['is_gpu'] else ', which is no GPU'}"
    kit.row("the device", f"{text}; {cpu['threads']} threads of {cpu['name']}", chosen=chosen)


def probe_peer(kit: Kit) -> None:
    if not importlib.util.find_spec(kit.peer_name):
        return kit.row("the library", "it is not installed", "absent")
    with kit.attempt("the library", "absent"):
        import numpy as np

        peer, values = kit.peer, np.arange(8, dtype=np.float32)
        np.testing.assert_array_equal(peer.get(peer.put(values)), values)
        kit.row("the library", f"{peer.VERSION}, on the {'GPU' if kit.is_gpu else 'CPU'}")
