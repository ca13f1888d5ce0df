"""Finding vendors' libraries, and a rank's own GPU."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not find_spec("nvidia"),
    reason="skipped: Python with the package nvidia-cuda-nvrtc",
)

KERNEL = """
@ab.kernel
def fill(x):
    x[ab.global_id(0)] = 1
"""
NO_ENVIRONMENT = dict.fromkeys(["VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_PATH", "CUDA_HOME"], "")

# A driver of CUDA 13.5 that describes two GPUs of sm_90.
DESCRIBING = """
int cuDriverGetVersion(int *version) { *version = 13050; return 0; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *device, int number) { *device = number; return 0; }
int cuDeviceGetName(char *name, int room, int device) { *name = 'A' + device; return 0; }
int cuDeviceGetAttribute(int *value, int which) { *value = which == 75 ? 9 : 0; return 0; }
"""


@pytest.fixture
def driver(tmp_path: Path) -> str:
    """That driver, in which every other call that Anabranch knows of does nothing."""
    sources = Path(__file__).parents[2].glob("crates/devices/src/gpu/*.rs")
    calls = {name for file in sources for name in re.findall(r'"(cu[A-Z]\w+)"', file.read_text())}
    idle = (f"int {name}() {{ return 0; }}\n" for name in calls if f" {name}(" not in DESCRIBING)
    library = str(tmp_path / "libcuda.so.1")
    command = ["cc", "-shared", "-fPIC", "-o", library, "-x", "c", "-"]
    subprocess.run(command, input=DESCRIBING + "".join(idle), text=True, check=True)
    return library


def test_nvrtc_is_found_in_an_environment_that_is_not_active(run, driver):
    program = """
import subprocess, sys
print(".target sm_90" in ab.compile_kernel(fill, [ab.float32[:]], "cuda:sm_90").assembly)
print("nvidia/cu13/lib/libnvrtc.so" in open("/proc/self/maps").read(), flush=True)
subprocess.run([sys.executable, "-m", "anabranch", "devices"])
"""
    output = run(
        KERNEL + program, ANABRANCH_CUDA=driver, ANABRANCH_DEVICES="cuda", **NO_ENVIRONMENT
    )
    assert output.startswith("True\nTrue\n") and "cuda:1    B; 0 B free" in output


@pytest.mark.parametrize(("rank", "own"), [(0, 0), (1, 1), (2, 0)])
def test_a_rank_defaults_to_its_own_gpu_and_may_name_any(run, driver, rank, own):
    program = """
from anabranch import cuda
print(*(fill.forall(1).options(device=name).device for name in ["cuda", "cuda:0"]))
print(cuda.get_current_device().id, [cuda.select_device(n).name for n in range(len(cuda.gpus))])
"""
    place = {"MPI_LOCALRANKID": str(rank), "MPI_LOCALNRANKS": "3"}
    output = run(KERNEL + program, ANABRANCH_CUDA=driver, ANABRANCH_DEVICES="cuda", **place)
    assert output == f"cuda:{own} cuda:0\n{own} ['A', 'B']\n"
