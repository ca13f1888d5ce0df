"""What `linalg`, `conv`, `regrid` and the tape have in common: input, memory, Ctrl-C and `fork`."""

import sys

import anabranch as ab
import numpy as np
import pytest
from test_interruption import FORK, PRELUDE

CALLS = {
    "solve": lambda a: ab.linalg.solve(a, [1, 1]),
    "matmul": lambda a: ab.linalg.matmul(np.eye(2), a),
    "conv": ab.conv.Conv2d,
    "tape": lambda a: ab.Tape(loss="summed").watch(a),
    "regrid": lambda a: ab.regrid.Regridder([0, 1], [0, 1], [0.5], [0.5], cache=False)(a),
}


class Sparse:
    def toarray(self):
        return np.eye(2)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("given", "cure"),
    [(Sparse(), "`.toarray()`"), ([["a", "b"]] * 2, "astype"), ([[1, 2], [3]], "one length")],
)
def test_what_is_no_dense_array_is_refused_with_a_cure(call, given, cure):
    with pytest.raises(ab.ArgumentError) as caught:
        CALLS[call](given)
    assert cure in str(caught.value)


@pytest.mark.parametrize("call", CALLS)
def test_masks_within_a_list_are_not_lost(call):
    rows = [np.ma.masked_equal([1.0, 2], 2), np.array([3.0, 4])]
    if call == "regrid":
        assert np.isnan(np.ma.filled(CALLS[call](rows), np.nan)).all()
    else:
        with pytest.raises(ab.ArgumentError, match="mask"):
            CALLS[call](rows)


def test_a_call_on_a_thread_of_its_own_gives_the_same_results_and_errors():
    a = np.random.default_rng(1).integers(0, 9, (2200, 2200)).astype("f")
    assert np.array_equal(ab.linalg.matmul(a, a)[::500], a[::500] @ a)
    with pytest.raises(ab.linalg.LinAlgError, match="cannot multiply"):
        ab.linalg.matmul(a, a[1:])


@pytest.mark.skipif(sys.platform != "linux", reason="skipped: limits on address space")
def test_memory_that_cannot_be_had_is_an_exception(run):
    program = """
    import resource

    def ones(*shape):
        return np.broadcast_to(np.float32(1), shape)

    def regridder(source, target, method):
        axes = [np.linspace(-80, 80, n) for n in (source, source, target, target)]
        return ab.regrid.Regridder(*axes, method, cache=False, renormalise=True)

    def pile_up():
        x = ab.Tape(loss="summed").watch(ones(10**7))
        while True:
            x = x.relu()

    ab.linalg.matmul(ones(500, 500), ones(500, 500))
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 300 * 2**20, -1))
    tape = ab.Tape(loss="summed")
    for call in [
        lambda: regridder(20000, 100, "conservative"),
        lambda: regridder(20000, 100, "nearest"),
        lambda: regridder(100, 20000, "bilinear"),
        lambda: regridder(2, 300, "bilinear")(ones(10**5, 2, 2)),
        lambda: ab.linalg.solve(ones(20000, 20000), ones(20000)),
        lambda: ab.linalg.cholesky(ones(20000, 20000)),
        lambda: ab.linalg.matmul(ones(20000, 1), ones(1, 20000)),
        lambda: ab.conv.forward(ones(1, 1000, 1000, 1000), ones(1, 1000, 1, 1)),
        lambda: ab.conv.Conv2d(ones(10**4, 10**4, 3, 3)),
        lambda: tape.watch(ones(20000, 1)) * ones(20000),
        lambda: tape.watch(ones(20000, 1)) @ ones(1, 20000),
        pile_up,
    ]:
        try:
            call()
        except (ab.Error, MemoryError) as error:
            print(error)
    """
    messages = run(program).splitlines()
    assert len(messages) == 12, messages
    for message in messages:
        assert ("memory" in message or "allocate" in message) and ".rs" not in message


@pytest.mark.parametrize(
    "call",
    [
        "ab.linalg.matmul(ones(10**4, 10**4), ones(10**4, 10**4))",
        "ab.linalg.solve(np.lib.stride_tricks.sliding_window_view(noise, 12000), noise[:12000])",
        "(x := tape.watch(ones(8000, 8000))) @ x",
        "ab.conv.forward(ones(1, 16, 1200, 1200), ones(16, 16, 201, 201))",
        "ab.conv.backward_filter(ones(1, 4, 1500, 1500), ones(1, 4, 1300, 1300), (4, 4, 201, 201))",
        "ab.regrid.Regridder(*slivers, *slivers[::-1], 'conservative', cache=False)",
    ],
)
def test_ctrl_c_ends_a_long_call(run, call):
    program = f"""
    def ones(*shape):
        return np.broadcast_to(np.float32(1), shape)

    noise, tape = np.random.default_rng(1).random(23999, "f"), ab.Tape(loss="summed")
    slivers = np.meshgrid(np.linspace(0, 9, 10**5), [0, 4, 9])
    start = time.process_time()
    ctrl_c_when(lambda: time.process_time() > start + 0.5)
    try:
        {call}
    except KeyboardInterrupt:
        # Each call would use the processor for many seconds.
        print(time.process_time() < start + 3, ab.linalg.solve([[2]], [6]))
    """
    assert run(PRELUDE + program) == "True [3.]\n"


@pytest.mark.parametrize("is_last_holder", [False, True])
def test_a_child_of_fork_can_use_and_drop_its_parents_tape(run, is_last_holder):
    program = f"""
    tapes = [ab.Tape(loss="summed")]
    tapes.append(tapes[0].watch(np.ones((400, 400))))
    tapes.append(tapes[1] @ tapes[1])
    if {is_last_holder}:
        ab.configure()

    def gradient():
        tape, x, square = tapes
        tapes.clear()
        return tape.gradient((square @ x).mean(), x)[0, 0].round(6)

    in_child(gradient)
    """
    assert run(PRELUDE + FORK + program) == "3.0\n"
