"""A kernel sees the values that its constants have at each launch."""

import collections
import dataclasses
import os
import types

import anabranch as ab
import numpy as np
import pytest


def module(**names):
    made = types.ModuleType("made")
    vars(made).update(names)
    return made


class Derived:
    n = 1

    @property
    def dt(self):
        return 0.5 * self.n

    @property
    def grid(self):
        return types.SimpleNamespace(shape=[self.n, 4], weights=np.full(3, self.n))

    def __getitem__(self, key):
        return self.n + 0.25

    def __len__(self):
        return self.n

    def __bool__(self):
        return self.n > 1

    def __mul__(self, other):
        return 3.0 * self.n * other


@dataclasses.dataclass(slots=True)
class Slots:
    dt: float


NAMES = {**globals(), "Pair": collections.namedtuple("Pair", "a b")}
# What `c` is, what the kernel computes, and the change.
CHANGES = [
    ("1", "c", "c = 2"),
    ("1", "c * 2**62 * 2.0", "c = 1.5"),
    ("0.0", "np.copysign(1, c)", "c = -0.0"),
    ("(1, (2, 3))", "c[1][k]", "c = (1, (2, 4))"),
    ("np.float32", "c(0.1)", "c = np.float64"),
    ("np.floor", "c(k + 0.5)", "c = np.ceil"),
    ("np", "c.isnan(k) + c.isfinite(k) + c.isfinite(k)", "import math as c"),
    ("None", "1 if c is None else c.dt", "c = Slots(2)"),
    ("0", "abs(k - 3)", "abs = np.signbit"),
    ("module(dt=1)", "c.dt", "c = module(dt=2)"),
    ("module(dt=1)", "c.dt", "c.dt = 2"),
    ("module(inner=module(dt=1))", "c.inner.dt", "c.inner = module(dt=2)"),
    ("module(f=ab.device(lambda: 1))", "c.f()", "c.f = ab.device(lambda: 2)"),
    ("ab.device(lambda a=1: a)", "c()", "c.__wrapped__.__defaults__ = (2,)"),
    ("ab.device(lambda a=[1]: a[0])", "c()", "c.__wrapped__.__defaults__[0][0] = 2"),
    ("Derived()", "c.dt", "c.n = 2"),
    ("Derived()", "c.grid.shape[0]", "c.n = 2"),
    ("Derived()", "c.grid.weights[k]", "c.n = 2"),
    ("Derived()", "c['dt']", "c.n = 2"),
    ("Derived()", "len(c)", "c.n = 2"),
    ("Derived()", "3 if c else 4", "c.n = 2"),
    ("Derived()", "c * 2", "c.n = 2"),
    ("type('Class', (), {'dt': 1})", "c.dt", "c.dt = 2"),
    ("Slots(1)", "c.dt", "c.dt = 2"),
    ("Pair([1], 2)", "c.a[0]", "c.a[0] = 2"),
    ("{'dt': 1}", "c['dt']", "c['dt'] = 2"),
    ("{}", "'dt' in c", "c['dt'] = 2"),
    ("collections.OrderedDict(dt=1)", "c['dt']", "c['dt'] = 2"),
    ("collections.ChainMap({}, {'dt': 1})", "c['dt']", "c['dt'] = 2"),
    ("collections.UserDict(a={'dt': 1})", "c['a']['dt']", "c['a']['dt'] = 2"),
    ("[1, 2]", "c[0]", "c[0] = 3"),
    ("[1, 2]", "c[k]", "c[1] = 3"),
    ("[1, 2]", "c[k - 2]", "c.append(3)"),
    ("([1], [2])", "c[k][0]", "c[1][0] = 3"),
    ("np.ones(2)", "c[0]", "c[0] = 3"),
    ("np.ones(2)", "c[k]", "c[1] = 3"),
    ("np.ones(2)", "(c * 2)[k]", "c[1] = 3"),
    ("np.ones(2)", "c[k]", "c = c.view(np.int64)"),
    ("np.ones(5000)", "c[7] + c.size", "c[7] = 3"),
    ("np.array(1.0)", "c * k", "c[()] = 3"),
    ("np.zeros(1, 'f8,i4')[0]", "c['f0']", "c['f0'] = 3"),
]


@pytest.mark.parametrize(("start", "text", "change"), CHANGES)
def test_a_change_is_seen(cell, start, text, change):
    source = f"def changed():\n    global c, abs\n    {change}\n"
    source += f"c = {start}\ndef value(k):\n    return {text}\n"
    source += "called = ab.device(value)\ndef store(out, k):\n    out[0] = called(k)\n"
    names, out = cell(source, NAMES), np.zeros(1)
    launch = ab.kernel(names["store"]).forall(1).options(device="interpreter")
    vectorized = ab.vectorize(names["value"])

    def check():
        launch(out, 1)
        assert out[0] == vectorized(1, device="interpreter") == names["value"](1)
        return out[0]

    before = check()
    names["changed"]()
    assert check() != before


def test_a_closure_and_the_environment_are_read_again(monkeypatch):
    offset = 0
    shifted = ab.vectorize(lambda x: x + offset + int(os.environ["STEP"]))
    for offset, step in (0, 1), (0.5, 1), (0.5, 2):
        monkeypatch.setenv("STEP", str(step))
        assert shifted(1, device="interpreter") == 1 + offset + step


def test_equal_values_are_not_translated_again(monkeypatch):
    c, nan, translations = Derived(), np.nan, []

    @ab.kernel
    def store(out):
        out[0] = c.dt + c.grid.weights[ab.global_id(0)] + c.grid.shape[1] + np.isnan(nan)

    translate = store._translate
    monkeypatch.setattr(store, "_translate", lambda: translations.append(0) or translate())
    for _ in range(3):
        c, nan, out = Derived(), float("nan"), np.zeros(1)
        store.forall(1).options(device="interpreter")(out)
    assert (out[0], len(translations)) == (6.5, 1)


def test_a_constant_that_has_gone_is_an_error():
    c = {"dt": 1}
    scaled = ab.vectorize(lambda x: x * c["dt"])
    assert scaled(2, device="interpreter") == 2
    c.clear()
    with pytest.raises(ab.CompileError, match="KeyError: 'dt'"):
        scaled(2, device="interpreter")
