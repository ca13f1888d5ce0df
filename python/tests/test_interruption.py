"""Ctrl-C, `fork` and the end of a runtime: each returns, and leaves nothing stale."""

import os

import pytest

PRELUDE = """
    import os, signal, sys, threading, time, warnings
    signal.signal(signal.SIGINT, signal.default_int_handler)

    @ab.kernel
    def increment(x):
        x[ab.global_id(0)] += 1

    def ctrl_c_when(is_ready):
        def watch():
            while not is_ready():
                time.sleep(0.001)
            os.killpg(0, signal.SIGINT)
        os.setpgid(0, 0)
        threading.Thread(target=watch, daemon=True).start()
"""

ENDLESS = """
    @ab.kernel
    def spin(x):
        i = ab.global_id(0)
        while i >= x[0]:
            ab.atomic.add(x, 1, 1)

    @ab.kernel
    def count(x):
        for k in range(2**62):
            x[1] = k * 3 | 1

    @ab.kernel
    def accumulate(x):
        # The loop keeps its element in a register, so another one has to show that it has begun.
        x[1] = 1
        for _ in range(2**62):
            x[0] = x[0] * 3 | 1

    @ab.kernel
    def wander(x):
        k = 0
        while k < 3:
            x[1 - k % 1] = 1
            k -= 1

    @ab.kernel
    def stand(x):
        k, step = 0, x[0]
        while True:
            x[1 + k * step] = 1
            k += 1

    ROW = np.broadcast_to(1, 10**7)

    @ab.kernel
    def scan(x, row=ROW):
        for k in range(row.size):
            x[1] = row[k]

    @ab.kernel
    def touch(x):
        x[1] = 1
"""


@pytest.mark.parametrize("device", ["cpu", "interpreter", "checker"])
def test_ctrl_c_stops_a_direct_launch(run, device):
    program = f"""
    launches = [(spin.forall(1), 0), (spin[64, 32], 2047), (count.forall(1), 0)]
    launches += [(accumulate.forall(1), 0), (wander.forall(1), 0), (stand.forall(1), 0)]
    if "{device}" != "checker":
        launches += [(touch.forall(2**50), 0), (scan.forall(2**20), 0)]
    for launch, first in launches:
        x = np.array([first, 0])
        ctrl_c_when(lambda: x[1])
        try:
            launch.options(device="{device}")(x)
        except KeyboardInterrupt:
            x[1] = 0
            time.sleep(0.02)
            increment.forall(2).options(device="{device}")(x)
            print(x[1], end="")
    """
    assert run(PRELUDE + ENDLESS + program) == "1" * (6 if device == "checker" else 8)


def test_ctrl_c_stops_a_kernel_in_a_flow(run):
    program = """
    x = np.array([0, 0])
    ctrl_c_when(lambda: x[1])
    try:
        with ab.flow() as f:
            spin.forall(1000)(f.data(x))
    except KeyboardInterrupt:
        while x[1]:
            x[1] = 0
            time.sleep(0.1)
        print("stopped")
    """
    assert run(PRELUDE + ENDLESS + program) == "stopped\n"


def test_a_handler_that_raises_nothing_lets_a_launch_go_on(run):
    program = """
    x = np.array([0, 0])
    signal.signal(signal.SIGINT, lambda *_: x.put(0, 1))
    ctrl_c_when(lambda: x[1])

    @ab.kernel
    def until_told(x):
        while ab.atomic.add(x, 0, 0) == 0:
            x[1] = 1
        x[1] = 2

    until_told.forall(1)(x)
    print(x[1])
    """
    assert run(PRELUDE + program) == "2\n"


@pytest.mark.parametrize("ending", ["raise KeyboardInterrupt", "f.task(press); f.wait()"])
@pytest.mark.parametrize("is_busy", [False, True])
def test_no_device_writes_after_ctrl_c_has_left_the_block(run, opencl, ending, is_busy):
    program = f"""
    x, started, left = np.zeros(8), threading.Event(), threading.Event()

    def press():
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.1)

    try:
        with ab.flow() as f:
            increment.forall(8).options(device="opencl")(f.data(x)).wait()
            if {is_busy}:
                f.task(lambda: (started.set(), left.wait()))
                started.wait()
            {ending}
    except KeyboardInterrupt:
        print(x[0])
        x[:] = 7
    left.set()
    time.sleep(0.3)
    print(x[0])
    """
    assert run(PRELUDE + program, ANABRANCH_DEVICES="cpu,opencl") == "1.0\n7.0\n"


@pytest.mark.parametrize("is_nested", [False, True])
def test_ctrl_c_waits_for_the_kernels_that_are_queued_on_a_device(run, opencl, is_nested):
    program = """
    @ab.kernel
    def slow(x, noise, turns):
        i, value = ab.global_id(0), 0.0
        for _ in range(turns):
            value = value * 0.999 + noise[i]
        noise[i] = value
        x[i] += 1

    x, noise = ab.to_device(np.zeros(1), "opencl"), np.zeros(1)
    launch = slow.forall(1).options(device="opencl")

    def submit(f):
        launch(f.data(x), f.data(noise), 1).wait()
        for _ in range(3):
            launch(f.data(x), f.data(noise), 200_000_000)

    def nest():
        with ab.flow() as f:
            submit(f)

    try:
        with ab.flow() as f:
            f.task(nest) if IS_NESTED else submit(f)
            while ab.counters()["launches"] < 4:
                time.sleep(0.001)
            raise KeyboardInterrupt
    except KeyboardInterrupt:
        print(x[0])
    """.replace("IS_NESTED", str(is_nested))
    assert run(PRELUDE + program, ANABRANCH_DEVICES="cpu,opencl") == "4.0\n"


def test_a_second_ctrl_c_gives_up_on_a_queued_kernel(run, opencl):
    program = """
    @ab.kernel
    def endless(x):
        while x[0] >= 0:
            ab.atomic.add(x, 1, 1)

    def ctrl_c_twice():
        while ab.counters()["launches"] == 0:
            time.sleep(0.001)
        for _ in range(2):
            time.sleep(1)
            sent.append(True)
            os.kill(os.getpid(), signal.SIGINT)

    sent = []
    threading.Thread(target=ctrl_c_twice, daemon=True).start()
    try:
        with ab.flow() as f:
            endless.forall(1).options(device="opencl")(f.data(np.zeros(2, np.int32)))
    except KeyboardInterrupt:
        print(len(sent), flush=True)
    os._exit(0)
    """
    assert run(PRELUDE + program, ANABRANCH_DEVICES="cpu,opencl") == "2\n"


def test_ctrl_c_does_not_wait_for_a_callback_of_a_device(run, opencl):
    program = """
    started, x = threading.Event(), np.zeros(1)

    def block(_):
        started.set()
        time.sleep(1000)

    try:
        with ab.flow() as f:
            increment.forall(1).options(device="opencl", on_done=block)(f.data(x))
            started.wait()
            raise KeyboardInterrupt
    except KeyboardInterrupt:
        print(x[0])
    """
    assert run(PRELUDE + program, ANABRANCH_DEVICES="cpu,opencl") == "1.0\n"


@pytest.fixture
def stuck_compiler(tmp_path):
    """Its first run writes its id, and lasts until it is killed or that file has gone."""
    (path := tmp_path / "compiler").write_text(
        f"""#!/bin/sh
        cd {tmp_path}
        if mkdir first 2>/dev/null; then
            echo $$ > id && mv id running
            while [ -e running ]; do sleep 0.01; done
        fi
        touch compiled
        exec cc "$@"
        """
    )
    os.chmod(path, 0o755)
    return {"CC": str(path), "ANABRANCH_CACHE": str(tmp_path), "RUNNING": str(tmp_path / "running")}


@pytest.mark.parametrize("in_flow", [False, True])
def test_ctrl_c_while_compiling_leaves_the_kernel_to_be_compiled(
    run, stuck_compiler, tmp_path, in_flow
):
    program = f"""
    ctrl_c_when(lambda: os.path.exists(os.environ["RUNNING"]))
    x = np.zeros(1)
    try:
        with ab.flow() as f:
            increment.forall(1)(f.data(x) if {in_flow} else x)
    except KeyboardInterrupt:
        increment.forall(1)(x)
    print(x)
    """
    assert run(PRELUDE + program, **stuck_compiler) == "[1.]\n"
    assert (tmp_path / "compiled").exists()


def test_a_handler_may_launch_the_kernel_that_is_being_compiled(run, stuck_compiler):
    program = """
    def handler(*_):
        increment.forall(1)(x)
        os.remove(os.environ["RUNNING"])

    x = np.zeros(1)
    signal.signal(signal.SIGINT, handler)
    ctrl_c_when(lambda: os.path.exists(os.environ["RUNNING"]))
    increment.forall(1)(x)
    print(x)
    """
    assert run(PRELUDE + program, **stuck_compiler) == "[2.]\n"


def test_a_launch_on_another_thread_does_not_need_the_interpreter(run):
    program = """
    import ctypes

    @ab.kernel
    def until_told(x):
        while ab.atomic.add(x, 0, 0) == 0:
            x[1] = 1
        for _ in range(10**6):
            ab.atomic.add(x, 2, 1)

    x = np.zeros(3, int)
    sys.setswitchinterval(1000)
    (thread := threading.Thread(target=until_told.forall(1), args=(x,))).start()
    while not x[1]:
        time.sleep(0.001)
    # From here on this thread keeps the interpreter.
    ctypes.PyDLL(None).usleep(200_000)
    x[0] = 1
    while x[2] < 10**6:
        pass
    print("ended")
    """
    assert run(PRELUDE + program) == "ended\n"


def test_a_compiler_that_is_killed_is_run_again(run, stuck_compiler, tmp_path):
    program = """
    def kill():
        while not os.path.exists(os.environ["RUNNING"]):
            time.sleep(0.001)
        os.kill(int(open(os.environ["RUNNING"]).read()), signal.SIGKILL)

    threading.Thread(target=kill).start()
    for _ in range(2):
        try:
            increment.forall(1)(x := np.zeros(1))
        except ab.Error as error:
            print("was killed" in str(error), end=" ")
    print(x)
    """
    assert run(PRELUDE + program, **stuck_compiler) == "True [1.]\n"
    assert (tmp_path / "compiled").exists()


FORK = """
    warnings.simplefilter("ignore", DeprecationWarning)

    def in_child(work):
        if os.fork() == 0:
            signal.alarm(30)
            try:
                print(work())
            except ab.Error as error:
                print("spawn" in str(error) and "refused")
            sys.exit()
        assert os.wait()[1] == 0
"""


def test_a_child_can_launch_what_another_thread_was_compiling(run, stuck_compiler):
    program = """
    def launch():
        increment.forall(1)(x := np.zeros(1))
        return x

    threading.Thread(target=launch).start()
    while not os.path.exists(os.environ["RUNNING"]):
        time.sleep(0.001)
    in_child(launch)
    os.remove(os.environ["RUNNING"])
    """
    assert run(PRELUDE + FORK + program, **stuck_compiler) == "[1.]\n"


def test_a_child_has_only_what_the_host_holds(run, opencl):
    program = """
    tape, d = ab.Tape(loss="summed"), ab.to_device(np.zeros(2), "opencl")
    tape.watch(np.ones(2))
    launch = increment.forall(2)
    launch(d)
    in_child(d.copy_to_host)
    in_child(lambda: launch.options(device="cpu")(d))
    in_child(lambda: launch.options(device="opencl")(np.zeros(2)))
    d.copy_to_host()
    in_child(lambda: (launch.options(device="cpu")(d), d.copy_to_host())[1])
    """
    output = run(PRELUDE + FORK + program, ANABRANCH_DEVICES="cpu,opencl")
    assert output == "refused\n" * 3 + "[2. 2.]\n"


def test_any_holder_can_end_a_runtime_whose_workers_have_run_python(run):
    program = """
    def use_both_threads():
        with ab.flow() as f:
            barrier = threading.Barrier(2)
            f.task(barrier.wait), f.task(barrier.wait)

    tape = ab.Tape(loss="summed")
    tape.watch(np.ones(3))
    use_both_threads()
    ab.configure()
    del tape

    x, w = np.ones((2, 16, 40, 40), "f"), np.ones((16, 16, 3, 3), "f")
    thread = threading.Thread(target=lambda: [ab.conv.forward(x, w) for _ in range(30)])
    thread.start()
    while thread.is_alive():
        use_both_threads()
        ab.configure()
    print("ended")
    """
    assert run(PRELUDE + program) == "ended\n"


def test_a_flow_that_stands_still_says_why_once(run):
    program = """
    release = threading.Event()
    threading.Timer(3, release.set).start()
    with ab.flow() as f:
        f.task(release.wait, name="patient")
    """
    said = run(PRELUDE + program, ANABRANCH_STALL_WARNING="1")
    assert said.count("no task of a flow has ended") == 1
    assert "patient" in said
