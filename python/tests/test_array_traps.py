"""Where lazy arrays could differ from NumPy's: shared memory, late errors, threads and limits."""

import math
import signal
import threading
import warnings

import anabranch as ab
import anabranch.numpy as np
import numpy
import pytest
from anabranch import _native
from numpy.testing import assert_array_equal

# Operations on so many elements are recorded.
N = 20_000
RAMP = numpy.arange(N, dtype=float)
LAZY = "import numpy\nimport anabranch.numpy as np\n"
PEAK = """
def peak():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024
"""


def ready(values=RAMP):
    """A lazy array with nothing pending, in memory that nobody else can see."""
    made = np.array(values)
    _native.array_wait()
    return made


def launches():
    return ab.counters()["launches"]


def same(found, wanted):
    assert_array_equal(numpy.asarray(found), wanted, strict=True)


LOANS = {
    "asarray": numpy.asarray,
    "buffer": lambda x: numpy.frombuffer(memoryview(x)),
    "frombuffer": numpy.frombuffer,
    "ndarray on a buffer": lambda x: numpy.ndarray(x.shape, buffer=x),
    "DLPack": numpy.from_dlpack,
    "a view of a loan": lambda x: numpy.asarray(x)[::-1][::-1],
}
lenders = pytest.mark.parametrize("lend", LOANS.values(), ids=LOANS)


@lenders
def test_a_loan_runs_the_pending_writers_and_readers_first(lend):
    x = ready()
    x += 1
    doubled, copy = x * 2, x.copy()
    loan = lend(x)
    same(loan, RAMP + 1)
    if loan.flags.writeable:
        loan[...] = -1
        assert x[5] == -1
    same(doubled, (RAMP + 1) * 2)
    same(copy, RAMP + 1)


@lenders
def test_statements_on_a_lent_array_finish_in_place_before_they_return(lend):
    x, wanted = ready(), RAMP.copy()
    loan = lend(x)
    for array in x, wanted:
        for _ in range(3):
            # Without a loan, this would swap buffers.
            array[1:-1] = array[:-2] + array[2:]
    same(loan, wanted)
    del x, array
    for _ in range(3):
        same(np.full(N, 7.0) + 1, numpy.full(N, 8.0))
    same(loan, wanted)


def test_a_reader_of_a_lent_array_does_not_see_later_stores_through_the_loan():
    x = ready()
    loan = numpy.asarray(x)
    doubled, copy = x * 2, x.copy()
    loan[...] = 0
    same(doubled, RAMP * 2)
    same(copy, RAMP)


def test_an_array_is_lazy_again_when_its_loan_has_ended():
    x = ready()
    assert numpy.asarray(x)[3] == 3
    before = launches()
    x += 1
    assert launches() == before
    assert x[3] == 4


@pytest.mark.parametrize("count", [10, N])
def test_a_plain_operand_may_change_afterwards(count):
    x, plain = ready(RAMP[:count]), numpy.ones(count)
    x += 1
    total, target = x + plain, np.empty(count)
    target[...] = plain
    plain[...] = 100
    same(total, RAMP[:count] + 2)
    same(target, numpy.ones(count))


def test_a_plain_array_that_is_written_has_its_values_at_once():
    plain = numpy.zeros(N)
    np.add(ready(), 1, out=plain)
    same(plain, RAMP + 1)
    wrapped = np.asarray(plain)
    wrapped *= 2
    same(plain, (RAMP + 1) * 2)


def test_the_result_of_a_fallback_is_no_loan():
    x = ready(RAMP[::-1])
    fallbacks = ab.counters()["fallbacks"].get("partition", 0)
    fresh, view = np.partition(x, 0), np.trim_zeros(x)
    assert ab.counters()["fallbacks"]["partition"] == fallbacks + 1
    before = launches()
    fresh += 1
    view += 1
    assert launches() == before
    assert (fresh[0], x[0], x[-1]) == (1, N, 0)


@pytest.mark.parametrize("count", [10, N])
def test_elements_and_full_reductions_are_numpys_numbers(count):
    x = ready(RAMP[:count]) + 1
    first, total = x[0], x.sum()
    kept = total
    x[...] = 0
    total += 1
    assert (type(first), type(kept), type(x.argmax())) == (numpy.float64,) * 2 + (numpy.intp,)
    assert (first, kept) == (1, total - 1) == (1, count * (count + 1) // 2)
    assert f"{first:.1f}" == "1.0" and {1: "one"}[first] == "one" and math.sqrt(first) == 1


def test_small_arrays_are_not_recorded():
    x, y = ready(RAMP[:1024]), ready(numpy.ones(1024))
    x += 2 * y
    assert x._is_small
    same(x, RAMP[:1024] + 2)


@pytest.mark.parametrize(
    "statement",
    [
        "x + x[1:]",
        "x[1:] = x",
        "x & x",
        "i += x",
        "i + 2**70",
        "x.sum(axis=1)",
        "x.reshape(7, -1)",
        "x[len(x)]",
        "x[x]",
        "x[x[1:] > 0]",
        "x @ x[1:]",
        "x[:0].max()",
        "bool(x)",
        "np.broadcast_to(x, (2, len(x)))[0] += 1",
        "np.concatenate([x, x[None]])",
        "np.zeros(-1)",
    ],
)
def test_a_mistake_in_shapes_or_types_raises_numpys_error_at_the_call(statement):
    def arrays(module):
        return {"np": module, "x": module.arange(N) * 1.0, "i": module.arange(N) + 1}

    with pytest.raises((ValueError, TypeError, IndexError, OverflowError)) as wanted:
        exec(statement, arrays(numpy))
    public = next(kind for kind in wanted.type.__mro__ if "._" not in kind.__module__)
    with pytest.raises(public):
        exec(statement, names := arrays(np))
    same(names["x"], RAMP)


@pytest.mark.parametrize("statement", ["y = x[i]", "y[i] = x"])
@pytest.mark.parametrize("use", ["print(y[0])", ""])
def test_a_bad_index_in_an_array_names_its_line_even_if_nobody_looks(script, statement, use):
    child = script(f"{LAZY}x = np.ones({N}); y = x + 1; i = np.arange({N}) + 1\n{statement}\n{use}")
    output, _ = child.communicate(timeout=60)
    assert child.returncode == 1 and "IndexError" in output, output
    assert "line 6" in output or ".py:6" in output, output


def test_what_a_mask_leaves_out_cannot_fail():
    exponents = np.arange(N) % 5 - 2
    chosen = exponents >= 0
    exponents[chosen] = 2 ** exponents[chosen]
    same(exponents, numpy.resize([-2, -1, 1, 2, 4], N))
    with pytest.raises(ValueError, match="negative"):
        numpy.asarray(2**exponents)


@pytest.mark.parametrize("count", [10, N])
@pytest.mark.parametrize("statement", ["1 / x", "np.log(x)", "y /= x", "(y * 1e308).sum()"])
def test_floating_point_errors_raise_under_errstate_and_are_otherwise_silent(statement, count):
    names = {"np": np, "x": np.zeros(count), "y": np.ones(count)}
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        exec(statement, names)
    with warnings.catch_warnings(record=True) as issued:
        warnings.simplefilter("always")
        exec(statement, names)
        _native.array_wait()
    assert not issued


def test_errstate_does_not_reach_back_to_pending_statements():
    infinite = 1 / np.zeros(N)
    with np.errstate(all="raise"):
        assert infinite[0] == math.inf


def test_random_numbers_are_numpys():
    same(np.random.default_rng(3).normal(size=N), numpy.random.default_rng(3).normal(size=N))


@pytest.mark.parametrize("source", ["x", "x.T", "x.T + 1", "x[::2]", "x[:, ::2]", "x.T.copy()"])
@pytest.mark.parametrize("flatten", [".ravel()", ".reshape(-1)", ".reshape(-1, order='F')"])
def test_reshaping_gives_a_view_just_where_numpy_does(source, flatten):
    def after_a_store(module):
        array = eval(source, {"x": module.array(RAMP.reshape(100, -1))})
        eval(f"array{flatten}")[...] = -1
        return array

    same(after_a_store(np), after_a_store(numpy))


def test_a_needed_value_runs_only_what_it_depends_on():
    x, y, ran = ready(), ready(), []
    _native.array_defer("other", lambda _: ran.append(1), [y], [True])
    x += 1
    assert (x[0], x.sum(), ran) == (1, RAMP.sum() + N, [])
    assert (y[0], ran) == (0, [1])


@pytest.mark.parametrize(
    ("statements", "most"),
    [
        ("y = np.sqrt(x * x + 1) - np.where(x > 5, x, 2 * x)", 1),
        ("y = x + 1; z = y * x; x -= z", 1),
        ("t = x * 2\ny = t[2:] + t[:-2]\ndel t", 1),
        ("y = (x * x + 1).reshape(-1, 100).sum(axis=1)", 1),
        ("x[x > 5] = 0", 1),
        # The mask is counted first, since that is the length of `x[m]`.
        ("m = x > 5; x[m] = np.sqrt(x[m]) + 1; del m", 2),
        # Each side of a seam has a launch.
        ("y = np.roll(x, 1) + np.roll(x, -1)", 3),
    ],
)
def test_statements_are_fused(statements, most):
    def launches_with(fuse):
        _native.array_tune(fuse=fuse)
        names = {"np": np, "x": ready()}
        before = launches()
        exec(statements, names)
        _native.array_wait()
        return launches() - before

    try:
        apart, fused = launches_with(False), launches_with(True)
    finally:
        _native.array_tune()
    assert 0 < fused <= most < apart


def test_what_nobody_can_name_is_never_computed():
    x = ready()
    before = launches()
    np.exp(x) + 1
    _native.array_wait()
    assert launches() == before


@pytest.mark.parametrize(
    "statement",
    ["np.empty(2**57)", "np.zeros((2**28, 2**29))", "np.broadcast_to(1.0, (2**28, 2**29)).copy()"],
)
def test_memory_that_no_machine_has_is_a_memory_error(statement):
    with pytest.raises(MemoryError):
        numpy.asarray(eval(statement))
    same(ready() + 1, RAMP + 1)


def test_memory_beyond_a_limit_is_a_memory_error_and_the_program_goes_on(run):
    program = """
import resource
x = np.arange(30_000.0)
print((x + 1).sum())
with open("/proc/self/statm") as statm:
    used = int(statm.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, resource.RLIM_INFINITY))
try:
    numpy.asarray(x[:, None] * x)
except MemoryError:
    print("refused")
print((x + 1).sum())
"""
    assert run(LAZY + program).split() == ["450015000.0", "refused", "450015000.0"]


@pytest.mark.parametrize(
    ("count", "steps", "step"),
    [
        (5000, 20_000, "x += 1"),
        (5000, 20_000, "x = x + np.ones(len(x))"),
        (250_000, 300, "x = np.roll(x, 1) + 1"),
        (250_000, 300, "x += np.array(numpy.ones(len(x)))"),
        (250_000, 300, "x[step] = 0; x = np.sort(np.ones(len(x))) + x.max(keepdims=True)"),
    ],
)
def test_a_long_loop_that_never_looks_holds_bounded_memory(run, count, steps, step):
    program = f"""
x = np.zeros({count})
(x + 1).sum()
before = peak()
for step in range({steps}):
    {step}
print(x[-1], peak() - before)
"""
    last, growth = map(float, run(LAZY + PEAK + program).split())
    assert last == steps and growth < 50e6


@pytest.mark.parametrize(
    "statements",
    [
        "for _ in range(6): x = x * 0.5 + 1",
        "for _ in range(4): x[1:-1] = x[:-2] + x[2:]",
        "y = x.copy()\nfor _ in range(3): y[1:-1] = x[:-2] + x[2:]; x, y = y, x",
        "for k in range(1, 7): x[0, 0] = np.cumsum(x[k:], axis=0)[-1, -1]",
        "for k in range(1, 7): y = x[k:] + k; y[0, 0]; del y",
        "for k in range(4): y = x.copy(); x += 1; x[0] = y[1]; del y",
        "p = numpy.ones(x.shape); p += x; numpy.multiply(p, x, out=p)",
        "v = x.reshape(-1); v[1:] = v[:-1]",
        "np.histogram(x.view('i8'), 4, (0, 9))",
        "y = x[np.arange(2000)[:, None], np.arange(4000, dtype='i4')]; y[0, 0]",
        "for _ in range(8): (x[:100] @ x.T)[0, 0]",
        "x[0, 0] = (x * x).sum() + np.linalg.norm(x) + x.ravel() @ x.ravel()",
        "y = x + 1; del x; x = y * y; del y; y = x + 1; del x; x = y",
    ],
)
def test_peak_memory_is_near_numpys(run, statements):
    program = f"x = np.ones((2000, 4000))\n{statements}\nprint(numpy.asarray(x).sum(), peak())"
    (found, ours), (wanted, theirs) = (
        map(float, run(f"import numpy, {module} as np\n{PEAK}\n{program}").split())
        for module in ("anabranch.numpy", "numpy")
    )
    assert found == wanted and ours <= 1.1 * theirs + 50e6


def test_ctrl_c_ends_a_loop_that_never_looks(script):
    program = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
x, step = np.ones(200_000), 0
try:
    while True:
        x[1:-1] = np.sin(x[:-2]) + x[2:]
        if (step := step + 1) == 50:
            print("looping", flush=True)
except KeyboardInterrupt:
    print((np.ones(200_000) + 1).sum())
"""
    child = script(LAZY + program)
    assert child.stdout.readline() == "looping\n"
    child.send_signal(signal.SIGINT)
    assert (child.communicate(timeout=60)[0], child.returncode) == ("400000.0\n", 0)


def test_threads_share_pending_arrays_and_write_their_own_rows():
    shared, rows, found = ready() + 1, np.zeros((4, N)), {}

    def work(number):
        own = shared * number
        for step in range(40):
            own += shared
            rows[number] += 1
            if step % (number + 3) == 0:
                assert rows[number, -1] == step + 1
        found[number] = own

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    same(rows, numpy.full((4, N), 40.0))
    for number in range(4):
        same(found[number], (RAMP + 1) * (number + 40))


def test_a_busy_thread_does_not_keep_the_arrays_to_itself(run):
    program = """
import threading

def churn():
    x = np.ones(2_000_000)
    while not done.is_set():
        (x * 2).sum()
        started.set()

started, done = threading.Event(), threading.Event()
threading.Thread(target=churn).start()
started.wait()
print(sum(np.ones(3).sum() for _ in range(20)))
done.set()
"""
    assert run(LAZY + program) == "60.0\n"


def test_a_flows_tasks_use_lazy_arrays():
    def work(y, x):
        y[...] = np.cumsum(x + shared) * 2

    shared, result = ready() + 1, numpy.zeros((4, N))
    with ab.flow() as f:
        ones = f.data(numpy.ones(N))
        for row in f.data(result).split(4):
            f.task(work, row.write(), ones.read())
    same(result, numpy.tile(numpy.cumsum(RAMP + 2) * 2, (4, 1)))


def test_a_child_of_fork_has_the_pending_values_and_its_own_copy(run):
    program = """
import os, threading, warnings
warnings.simplefilter("ignore", DeprecationWarning)

def churn():
    y = np.ones(100_000)
    while not is_done:
        (y + 1).sum()

is_done, x = False, np.ones(100_000)
(thread := threading.Thread(target=churn)).start()
for turn in range(1, 9):
    x += 1
    if (child := os.fork()) == 0:
        x *= 2
        os._exit(int(x.sum() != 200_000 * (turn + 1)))
    assert os.waitpid(child, 0)[1] == 0
is_done = True
thread.join()
print(x.sum())
"""
    assert run(LAZY + program) == "900000.0\n"


def test_exit_is_clean_with_work_pending_and_a_thread_at_work(run):
    program = """
import atexit, threading

def churn():
    y = np.ones(100_000)
    while True:
        (y + 1).sum()
        started.set()

started = threading.Event()
threading.Thread(target=churn, daemon=True).start()
started.wait()
x = np.ones(100_000) * 2
atexit.register(lambda: print((x + 1)[-1]))
x[1:] += x[:-1]
"""
    assert run(LAZY + program) == "5.0\n"


def test_an_array_can_be_used_while_the_interpreter_ends(run):
    program = """
class Last:
    def __del__(self):
        print((self.x + 1)[-1])

last = Last()
last.x = np.ones(100_000) * 2
"""
    assert run(LAZY + program) == "3.0\n"


def test_results_have_the_same_bits_with_no_c_compiler(run, tmp_path):
    program = """
import hashlib
from anabranch import _native
_native.array_tune(compile=os.environ["COMPILE"])
x = np.linspace(0, 9, 90_000).reshape(300, 300)
for _ in range(3):
    x[1:-1] = np.exp(-x[:-2]) + np.sin(x[2:])
print(hashlib.sha256(x / x.sum(axis=1, keepdims=True)).hexdigest(), ab.counters()["compiles"] > 0)
"""
    text = f"import os\n{LAZY}{program}"
    interpreted = run(
        text, COMPILE="hot", CC=str(tmp_path / "absent"), ANABRANCH_CACHE=str(tmp_path)
    )
    compiled = run(text, COMPILE="always", ANABRANCH_CACHE=str(tmp_path))
    assert interpreted.split()[-2:] == [compiled.split()[0], "False"]
    assert compiled.split()[1:] == ["True"]


def test_plain_numpys_shuffle_is_refused_before_it_loses_rows(run):
    program = """
x = np.arange(40).reshape(20, 2)
try:
    numpy.random.shuffle(x)
except UserWarning:
    print("refused", (x.ravel() == np.arange(40)).all())
np.random.shuffle(x)
print(sorted(x[:, 0]) == list(range(0, 40, 2)))
"""
    assert run(LAZY + program) == "refused True\nTrue\n"
