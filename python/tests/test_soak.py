"""Ctrl-C at random moments of random flows. `scripts/soak` runs it for longer."""

import os

PROGRAM = """
import collections, os, random, signal, time

@ab.kernel
def add(y, x):
    i = ab.global_id(0)
    y[i] += x[i]

def fail(y, x):
    raise ZeroDivisionError

def flow(choices, threads, may_fail):
    found, wanted = np.arange(64), np.arange(64)
    with ab.flow(threads=threads) as f:
        parts, serial = f.data(found).split(8), np.split(wanted, 8)
        for _ in range(choices.randrange(60)):
            (to, source), kind = choices.sample(range(8), 2), choices.randrange(40)
            if kind < 20:
                add.forall(8)(parts[to], parts[source])
            else:
                body = fail if may_fail and kind == 20 else np.ndarray.__iadd__
                f.task(body, parts[to].update(), parts[source].read())
            serial[to] += serial[source]
            if kind % 10 == 1:
                assert (f.read(parts[to]) == serial[to]).all()
    assert (found == wanted).all()

def interrupt(*_):
    if is_armed:
        os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGALRM, interrupt)
# Python drops an exception that reaches it inside a finaliser, and says so.
sys.unraisablehook = lambda lost: lost.exc_type is KeyboardInterrupt or sys.__unraisablehook__(lost)
choices, endings, started = random.Random(1), collections.Counter(), time.monotonic()
flow(choices, 2, False)
while endings.total() < 100 or time.monotonic() < started + SECONDS:
    threads = choices.randint(1, 16)
    try:
        try:
            is_armed = True
            signal.setitimer(signal.ITIMER_REAL, 10 ** choices.uniform(-4.5, -0.5))
            flow(choices, threads, True)
        finally:
            is_armed = False
        endings["done"] += 1
    except KeyboardInterrupt:
        endings["interrupted"] += 1
    except ab.TaskError as error:
        assert isinstance(error.__cause__, ZeroDivisionError), error
        endings["failed"] += 1
    flow(choices, threads, False)
signal.setitimer(signal.ITIMER_REAL, 0)
print(dict(sorted(endings.items())))
"""


def test_a_flow_gives_the_right_numbers_or_its_own_exception_and_the_next_one_works(script):
    seconds = int(os.environ.get("SOAK_SECONDS", 0))
    child = script(f"import sys\nSECONDS = {seconds}\n{PROGRAM}")
    output, _ = child.communicate(timeout=seconds + 120)
    print(f"the flows ended as {output}")
    assert child.returncode == 0 and len(output.splitlines()) == 1, output
    assert all(ending in output for ending in ("done", "failed", "interrupted"))
