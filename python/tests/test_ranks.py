"""Ranks: alone, and under both families of MPI, on this machine and on loopback only."""

import functools
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import anabranch as ab
import pytest
from on_ranks import CHECKS

EXAMPLES = Path(__file__).parents[1] / "examples"
# The launcher's names, a word of its version, and its options.
FAMILIES = {
    "Open MPI": (
        ["mpirun.openmpi", "mpirun"],
        "open-mpi.org",
        "--allow-run-as-root --oversubscribe --bind-to none",
    ),
    "MPICH": (["mpiexec.hydra", "mpiexec"], "HYDRA", "-launcher fork -hosts 127.0.0.1"),
}
SHARED_MEMORY_ONLY = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "MPIR_CVAR_CH4_NETMOD": "ucx",
    "UCX_TLS": "self,sm",
}
MPI4PY = """
import mpi4py
mpi4py.rc(threads={threads}, thread_level="serialized")
from mpi4py import MPI
assert MPI.Query_thread() == (MPI.THREAD_SERIALIZED if {threads} else MPI.THREAD_SINGLE)
"""


@functools.cache
def launcher(family):
    names, word, options = FAMILIES[family]
    folders = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    for path in filter(None, (shutil.which(name, path=folders) for name in names)):
        if word in subprocess.run([path, "--version"], capture_output=True, text=True).stdout:
            return [path, *options.split()]
    return None


@pytest.fixture
def launch(tmp_path):
    """Runs a program on ranks, and gives all that they printed."""

    def run(family, ranks, text, *, with_mpi4py=False, threads=False, fails=False):
        if not launcher(family):
            pytest.skip(f"skipped: Python under {family}")
        settings = os.environ | SHARED_MEMORY_ONLY | {"PYTHONUNBUFFERED": "1"}
        del settings["ANABRANCH_THREADS"]
        if with_mpi4py:
            pytest.importorskip("mpi4py", reason="skipped: Python with mpi4py")
            name = "libmpi.so.40" if family == "Open MPI" else f"{sys.prefix}/lib/libmpi.so.12"
            settings["MPI4PY_LIBMPI"] = name
        start = f"import sys\nsys.path.append({str(Path(__file__).parent)!r})\n"
        start += "import numpy as np\nimport anabranch as ab\n"
        start += MPI4PY.format(threads=threads) if with_mpi4py else ""
        (program := tmp_path / "program.py").write_text(start + textwrap.dedent(text))
        command = ["timeout", "--kill-after=5", "120", *launcher(family), "-n", str(ranks)]
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        job = subprocess.run([*command, sys.executable, program], env=settings, text=True, **pipes)
        assert job.returncode not in (124, 137), f"it hung: {job.stdout}"
        assert (job.returncode != 0) == fails, job.stdout
        return job.stdout

    return run


@pytest.mark.parametrize("check", CHECKS)
def test_without_a_launcher_there_is_one_rank(check):
    assert repr(ab.world()) == "<Communicator: rank 0 of 1>"
    check(ab.world())


@pytest.mark.parametrize(("family", "ranks"), [("MPICH", 1), ("MPICH", 3), ("Open MPI", 4)])
def test_under_a_launcher(launch, family, ranks):
    program = f"""
    import os, on_ranks
    with ab.flow() as f:
        assert f.threads <= max(1, len(os.sched_getaffinity(0)) // {ranks})
    on_ranks.check_all(ab.world())
    """
    assert launch(family, ranks, program) == f"checked on {ranks}\n"


def test_conjugate_gradients_on_three_ranks_and_a_device(launch, opencl):
    data = os.environ.get("ANABRANCH_TEST_DATA", Path(__file__).parents[3] / "shared/data")
    if not (matrix := Path(data) / "matrices/spd/nos4.mtx").exists():
        pytest.skip("skipped: conjugate gradients, for want of the public matrices")
    program = f"""
    import runpy
    ab.configure(devices="cpu,opencl")
    sys.argv[1:] = [{str(matrix)!r}]
    runpy.run_path({str(EXAMPLES / "conjugate_gradients.py")!r}, run_name="__main__")
    """
    errors = re.findall(r"differs from ones by (\d\.\de-\d+)", launch("Open MPI", 3, program))
    assert len(errors) == 3 and max(map(float, errors)) < 1e-7


def test_ranks_merge_their_reductions_on_their_devices(launch, opencl):
    program = """
    ab.configure(devices="cpu,opencl")

    @ab.kernel
    def count(counts, step):
        counts[ab.global_id(0) % 2] += step

    counts = np.zeros(2, int)
    with ab.flow(ab.world()) as f:
        total = f.data(counts)
        for step in range(8):
            launch = count.forall(101).options(device="opencl", on_rank=step // 2 % 2)
            launch(total.reduce("add"), step)
    assert list(counts) == [51 * 28, 50 * 28] and ab.counters()["launches"] > 12
    """
    assert launch("MPICH", 2, program) == ""


def test_on_the_communicators_of_mpi4py_without_thread_support(launch):
    program = """
    import on_ranks
    backwards = MPI.COMM_WORLD.Split(0, -MPI.COMM_WORLD.rank)
    comm = ab.Communicator.from_mpi4py(backwards)
    assert (comm.rank, ab.world().rank) == (backwards.rank, MPI.COMM_WORLD.rank)
    assert ab.Communicator.from_mpi4py(backwards) is comm
    assert ab.Communicator.from_mpi4py(MPI.COMM_SELF).all_reduce(5) == 5
    with on_ranks.pytest.raises(ab.ArgumentError, match="live intracommunicator"):
        ab.Communicator.from_mpi4py(MPI.COMM_NULL)
    pending = backwards.irecv(tag=0)
    on_ranks.check_all(comm)
    backwards.send("ours", 1 - backwards.rank, tag=0)
    assert pending.wait() == "ours"
    backwards.Free()
    if comm.rank == 0:
        with on_ranks.pytest.raises(ab.CommError, match="rank 1 ended while"):
            comm.barrier()
    """
    assert launch("Open MPI", 2, program, with_mpi4py=True) == "checked on 2\n"


@pytest.mark.parametrize("with_mpi4py", [False, True])
def test_an_uncaught_exception_on_one_rank_ends_the_job(launch, with_mpi4py):
    program = f"""
    comm = {"ab.Communicator.from_mpi4py(MPI.COMM_WORLD)" if with_mpi4py else "ab.world()"}
    if comm.rank == 1:
        raise KeyError("on purpose")
    try:
        comm.barrier()
    except ab.CommError as error:
        print("heard:", error)
    """
    output = launch("MPICH", 2, program, with_mpi4py=with_mpi4py, fails=True)
    assert "Traceback" in output
    assert "rank 1 failed: KeyError at " in output and "'on purpose'" in output.split("heard:")[1]


def test_failures_in_distributed_flows_and_ctrl_c_reach_every_rank(launch):
    """Each copy of mpi4py's world is a job of its own, so that one launch can fail many."""
    program = """
    import os, signal, threading, time
    from pytest import raises
    signal.signal(signal.SIGINT, signal.default_int_handler)
    rank = MPI.COMM_WORLD.rank

    def job():
        MPI.COMM_WORLD.Barrier()
        return ab.Communicator.from_mpi4py(MPI.COMM_WORLD.Dup())

    def ctrl_c_soon():
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()

    kind = ab.TaskError if rank else ab.CommError
    with raises(kind, match=r"program.py:\\d+: task .* ZeroDivision"), ab.flow(job()) as f:
        f.task(divmod, 1, 0, on_rank=1)
    with raises(KeyError if rank else ab.CommError, match="on purpose"), ab.flow(job()) as f:
        if rank:
            raise KeyError("on purpose")
    with raises(ab.CommError, match=r'disagree.*"abs" at \\S+program.py'), ab.flow(job()) as f:
        f.task(abs if rank else round, 1)
    with raises(ab.Error, match="only arrays"), ab.flow(job()) as f:
        f.task(list.append, f.data([]).update(), 1)

    comm = job()
    comm.set_timeout(0.05)
    if rank == 0:
        with raises(ab.CommError, match="has waited"):
            comm.barrier()

    for wait in ab.Communicator.barrier, lambda comm: ab.flow(comm).close():
        comm = job()
        if rank == 0:
            ctrl_c_soon()
            with raises(KeyboardInterrupt):
                wait(comm)
        MPI.COMM_WORLD.Barrier()
        with raises(ab.CommError, match="rank 0 failed: it was interrupted"):
            wait(comm)  # Rank 0 had started this one, so it may succeed.
            comm.barrier()

    for task in None, time.sleep:
        flow = ab.flow(job(), threads=1)
        if task:
            flow.task(task, 600)
        if rank == 0:
            ctrl_c_soon()
            with raises(KeyboardInterrupt), flow:
                pass
        MPI.COMM_WORLD.Barrier()
        if rank == 1:
            with raises(ab.CommError, match="rank 0 failed"), flow:
                pass
    os.write(1, b"done\\n")
    """
    assert launch("Open MPI", 2, program, with_mpi4py=True) == "done\ndone\n"


def test_ctrl_c_ends_the_wait_for_a_long_task_of_a_distributed_flow(launch):
    program = """
    import os, signal, time
    signal.signal(signal.SIGINT, signal.default_int_handler)
    world = ab.world()
    if (child := os.fork()) == 0:
        try:
            world.barrier()
        except ab.CommError as error:
            os._exit("forked this one" not in str(error))
    assert os.waitpid(child, 0)[1] == 0
    try:
        with ab.flow(world) as f:
            f.task(lambda: (os.kill(os.getpid(), signal.SIGINT), time.sleep(600)), on_rank=1)
    except (KeyboardInterrupt, ab.CommError) as error:
        os.write(1, f"{world.rank}: {type(error).__name__}\\n".encode())
    """
    output = launch("MPICH", 2, program)
    assert sorted(output.splitlines()) == ["0: CommError", "1: KeyboardInterrupt"]


def test_calls_that_ranks_could_pair_wrongly_and_forgotten_owners_are_errors(launch):
    program = """
    import os
    from concurrent.futures import ThreadPoolExecutor
    from pytest import raises

    def job():
        return ab.Communicator.from_mpi4py(MPI.COMM_WORLD.Dup())

    comm = job()
    with raises(ab.Error, match="a task calls a collective"), ab.flow() as f:
        f.task(comm.all_reduce, 1.0)

    comm, sums = job(), []
    with ab.flow() as f:
        f.task(abs, 1, then=lambda _: sums.append(comm.all_reduce(1)))
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        assert second.submit(abs, 1).result()
        assert sums + [first.submit(comm.all_reduce, 2).result()] == [2, 4]
        with raises(ab.CommError, match="two threads"):
            second.submit(comm.all_reduce, 3).result()

    def add_one(comm, x, owners):
        with ab.flow(comm) as f:
            parts = f.data(x).split(4)
            for how in owners:
                f.distribute(parts, how)
            for part in parts:
                f.task(lambda p: np.add(p, 1, out=p), part.update())
            return f.read(f.data(x)).sum()

    for forgotten in [], ["cyclic"]:
        comm, x = job(), np.zeros(4000)
        assert add_one(comm, x, ["cyclic"]) == 4000
        assert add_one(comm, x, ["cyclic", "block"]) == 8000
        assert np.isnan(x.sum())
        with raises(ab.Error, match=r"program.py:\\d+ left that value only at its owner"):
            add_one(comm, x, forgotten)
    os.write(1, b"done\\n")
    """
    assert launch("Open MPI", 2, program, with_mpi4py=True, threads=True) == "done\ndone\n"


@pytest.mark.parametrize("with_mpi4py", [False, True])
def test_a_subprocess_of_a_rank_is_alone(launch, with_mpi4py):
    program = f"""
    import os, subprocess
    size = {"MPI.COMM_WORLD" if with_mpi4py else "ab.world()"}.size
    child = [sys.executable, "-c", "import anabranch; print(anabranch.world().size)"]
    alone = subprocess.check_output(child, env=dict(os.environ), text=True)
    os.write(1, f"{{size}} {{alone}}".encode())
    """
    assert launch("MPICH", 2, program, with_mpi4py=with_mpi4py) == "2 1\n2 1\n"


def test_each_process_is_alone_without_mpi(launch):
    program = "import os; os.write(1, b'%d' % ab.world(mpi='none').size)"
    assert launch("MPICH", 2, program) == "11"


def test_the_marks_of_stale_parts_do_no_harm(launch, tmp_path):
    program = f"""
    import os
    comm, path = ab.world(), {str(tmp_path / "shared.bin")!r}

    def fill(x, how, value, mode="write"):
        with ab.flow(comm) as f:
            parts = f.data(x).split(2)
            f.distribute(parts, how)
            for part in parts:
                f.task(np.ndarray.fill, getattr(part, mode)(), value)

    if comm.rank == 0:
        np.zeros(40_000).tofile(path)
    comm.barrier()
    fill(np.memmap(path, float, "r+"), "block", 1)
    comm.barrier()
    assert (np.fromfile(path) == 1).all()

    for turn in range(6):
        fill(np.empty(40), lambda index: (index + turn) % 2, 1, "update")

    fill(flags := np.ones(2, bool), "block", False)
    flags[:] = True
    with ab.flow(comm) as f:
        assert f.read(f.data(flags)).all()
    os.write(1, b"done\\n")
    """
    assert launch("MPICH", 2, program) == "done\ndone\n"


def test_a_program_may_order_its_own_threads_and_tasks(launch, monkeypatch):
    monkeypatch.setenv("ANABRANCH_CALLERS", "any")
    program = """
    import os
    from concurrent.futures import ThreadPoolExecutor
    comm = ab.world()
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        sums = [pool.submit(comm.all_reduce, 1).result() for pool in [first, second] * 2]
    with ab.flow() as f:
        f.task(lambda: sums.append(comm.all_reduce(2)))
    os.write(1, f"{sums}".encode())
    """
    assert launch("MPICH", 2, program) == "[2, 2, 2, 2, 4]" * 2
