"""Views and array expressions in kernels, against NumPy running the same text."""

import itertools

import anabranch as ab
import numpy as np
import pytest
from differential import defined
from numpy.testing import assert_array_equal

TABLE = np.arange(6.0).reshape(2, 3)


@ab.device
def middle(v):
    return v[1:-1]


@ab.device
def scale(v, factor):
    v *= factor


@ab.device
def cross(p, q):
    r = np.zeros(3)
    for k in range(3):
        r[k] = p[k - 2] * q[k - 1] - p[k - 1] * q[k - 2]
    return r


def program(text):
    lines = "".join(f"    {line}\n" for line in text.split("\n"))
    return defined("f", f"def f(a, b, v, n):\n{lines}", globals())


def arguments(n):
    values = np.random.default_rng(0).integers(-9, 10, 46).astype(float)
    return values[:20].reshape(4, 5), values[20:40].reshape(5, 4).T, values[40:][::-1], n


def run(text, n=2, device="interpreter"):
    given = arguments(n)
    ab.kernel(program(text)).forall(1).options(device=device)(*given)
    return given


def agrees(text, n=2, device="interpreter"):
    program(text)(*(wanted := arguments(n)))
    for found, array in zip(run(text, n, device), wanted, strict=True):
        assert_array_equal(found, array)


PROGRAMS = {
    "row": "p = a[n]\np[1] = p[0] + p[-1] + len(p)",
    "column": "p = a[:, n]\np[-1] = p.size + p.ndim + p.shape[0]",
    "nested": "a[1:][::-1, n:][0][1] = b[::2, 1::2][-1, -1]",
    "ellipsis": "a[..., n] = b[..., None, 1][:, 0]\nv[0] = a[None, ..., None].shape[-2]",
    "transpose": "a.T[n] = b.transpose(1, 0)[0]\nv[:4] = np.transpose(a)[-1]",
    "reshape": "v.reshape(n, -1)[1] = 7\nv[0] = a.reshape((5, 2, n))[3, 1, 0]\na.ravel()[7] = 1",
    "flat": "for i in range(a.size):\n    a.flat[i] += b.flat[-i] + b[1:, :3].flat[i % 9]",
    "rows": "for i, row in enumerate(a):\n    for x in row[::2]:\n        v[i] += x",
    "unpacked": "x, y, z = a[n, :3]\np, q = a[:n]\nv[:3] = z, y, x\np += q",
    "passed": "scale(middle(a[n]), 3)\nscale(middle(b), v[0])",
    "chosen": "p = a[0] if v[0] > 0 else b[1]\np[0] = 50\n(b if v[0] > 0 else a)[n, 1] = 60",
    "branch": "if n > v[0]:\n    p = v\nelse:\n    p = a[1]\np[n:] = 5",
    "swapped": "for k in range(n + 1):\n    b[1:] = a[:-1] + k\n    a, b = b, a",
    "among": "for k in range(3):\n    (a[0], b[1], v)[k - n][k] = k\nfor p in a, b:\n    p[0] += 1",
    "unlike": "for p in v, a, TABLE, 2.5:\n    b[0, 0] += np.sum(p * np.ones(1))",
    "number": "a[n] = 3\nb[:, ::2] += v[0]\nv[...] = 1",
    "broadcast": "a[...] = b[n] * b[:, :1] + v[:5]\nb[n:3] = v[1:]\nv[:5] = b[:1]",
    "tuples": "a[:2, :3] = (1, 2, 3), (4, 5.5, n)\nv[:3] *= (1, 2, 3)\nv[3:] = [4, 5, 6]",
    "expression": "a[n, :] = b[n, :] * 2\nv[0] = ((a[0] - a[1]) ** 2).sum() + (-b).max()",
    "named": "d = a[0] - a[n]\nr = d @ d\nb[0] += d * r\nb[1] -= abs(d)[::-1]",
    "functions": "a[:] = np.where(b > 0, np.sqrt(b * b), np.clip(b, -3, n))\nv[0] = (a > 2).sum()",
    "out": "np.add(a, 1, b)\nnp.maximum(b[0], v[1:], out=a[n])\nnp.floor(2.5, v)",
    "cast": "a[:] = (b * 1.7).astype(np.int32) + np.float32(b)\nv[:] = (v + 1j).imag",
    "local": "t = np.zeros((2, 3))\nt[1] = v[:3]\nu = t.T * 2\nt[:] = 1\nu[0] += 1\na[:3, :2] = u",
    "returned": "p, q = cross(a[0], a[1]), cross(b[0], b[1])\nv[:3], v[3:] = p, q",
    "copy": "t = np.array([v[0], 1, n])\nu = t.copy()\nt[0] = 9\nv[:3] = u + t\nt[:] = t[::-1]",
    "constant": "v[:3] = TABLE[n - 1] + TABLE[:, n].sum() + TABLE.flat[n]",
    "shifted": "v[1:] = v[:-1]\na[:-1] = a[1:]\nb[:, n:] += b[:, :-n]\na[::-1][1:] = a[::-1][:-1]",
    "interleaved": "v[::2] = v[1::2]\na[:, 1] = a[:, 0] + a[:, 2]\na[n] -= a[0] * a[n, 0] + a[n]",
    "own parts": """a -= a[0]
a[:, 1:] -= a[:, :1]
a[n:, n:] -= a[n:, 1:n] * a[1, n:]
a[1:, 0] = a[0, 1:4]""",
    "aliases": """z = np.ones(3, complex)
re, bits = z.real, v.view(np.int64)
z.imag[1:] = v[:2]
re[0] = z[1].imag
z.real[1:] += z.imag[:-1]
bits[0] += 1 << 52
v[3:] = re * z.imag + z[0].real""",
    "unsigned": "v[0] = v[: ~np.uint64(n)].size + v[~np.uint64(n) :].size",
    "as array": "t = np.zeros(2)\nnp.asarray(t, t.dtype)[0] = 5\nv[:2] = t",
    "no axes": "p = v[n, ...]\np += 1\np[()] *= 2\na[0, 0] = p + p[()]",
    "membership": "v[0] = (b[1, 1] in a) + 2 * (0.5 in a) + 4 * (n not in v[:0])",
    "names": "v[:4] = np.asarray(a)[slice(1, n)].flatten()[:4]\nv[5] = a[n, 0].item() + np.ndim(b)",
    "sizes": "t = TABLE * n\nv[:4] = a.itemsize, a[n:].nbytes, a.dtype.itemsize, t.strides[0]",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_agrees_with_numpy(name):
    agrees(PROGRAMS[name])


def test_compiled_views_agree_with_numpy(device):
    names = "chosen", "among", "broadcast", "local", "shifted", "reshape", "swapped"
    agrees("\n".join(PROGRAMS[name] for name in names), device=device)


def test_slices_clamp_as_numpys_do():
    def take(out, x, start, stop, step):
        t = np.array((1, 2, 3, 4, 5))
        views = (
            x[start:stop:step],
            x[start::step],
            x[:stop:step],
            x[::step],
            x[start:stop],
            t[stop:],
        )
        for k, view in enumerate(views):
            out[k, : len(view)] = view
        for k, view in enumerate((t[7:], t[-9:-1], t[:1:-2], t[4:-9:-3], t[3:1])):
            out[6 + k, : len(view)] = view

    launch = ab.kernel(take).forall(1).options(device="interpreter")
    ends = (-(2**63), -6, -5, -1, 0, 2, 5, 2**63 - 1)
    for given in itertools.product(ends, ends, (-7, -2, -1, 1, 3, 2**63 - 1)):
        found, wanted = np.zeros((2, 11, 5), int)
        launch(found, np.arange(1, 6), *given)
        take(wanted, np.arange(1, 6), *given)
        assert_array_equal(found, wanted, err_msg=str(given))


def test_overlapping_sides_give_numpys_result_or_stop():
    def copy(a, to, of):
        target = a[to[0] :: to[1], to[2] :: to[3]][:2, :3]
        target += a[of[0] :: of[1], of[2] :: of[3]][:2, :3]

    launch, stopped = ab.kernel(copy).forall(1).options(device="interpreter"), 0
    rng = np.random.default_rng(1)
    for _ in range(400):
        to, of = rng.integers(4, 7, (2, 4))
        to[1::2] = rng.choice([-2, -1, 1, 2], 2)
        of[1::2] = to[1::2] if rng.random() < 0.7 else rng.choice([-2, -1, 1, 2], 2)
        found, wanted = np.tile(rng.random((11, 11)), (2, 1, 1))
        copy(wanted, to, of)
        try:
            launch(found, to, of)
        except ab.KernelError as error:
            assert "overlap: copy the right side" in str(error)
            assert (to[1::2] != of[1::2]).any()
            stopped += 1
        else:
            assert_array_equal(found, wanted, err_msg=f"{to} {of}")
    assert 0 < stopped < 20


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p = a[n + 2]", "4 is out of bounds for `a"),
        ("v[0] = a[1:3, 0][n]", "out of bounds"),
        ("v[0] = a[n][-6]", "out of bounds"),
        ("v[0] = a.flat[10 * n]", "out of bounds"),
        ("v[0] = (a[0] + b[0])[5]", "out of bounds"),
        ("(v, a[0])[n][0] = 1", "out of bounds for a tuple"),
        ("v[:: n - 2] = 1", "a step of zero"),
        ("a[0] = v", "do not broadcast"),
        ("v[:1] = a[0, :n]", "do not broadcast"),
        ("v[0] = (a + v).sum()", "do not broadcast"),
        ("v[0] = v.reshape(n, 4)[0, 0]", "as many elements"),
        ("v[0] = v.reshape(n + 2, -1)[0, 0]", "as many elements"),
        ("x, y = v", "length is not 2"),
        ("a[n, :] = a[n, ::-1]", "overlap"),
        ("v[1:-1] = v[2:] + v[:-2]", "overlap"),
    ],
)
def test_a_bad_view_stops_the_kernel(text, message):
    with pytest.raises(ab.KernelError, match=message) as raised:
        run(text)
    assert str(raised.value).endswith(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t = a[0].copy()\na[0] = a[1]\na[1] = t", "after a store"),
        ("t = v * 2\nscale(v, 3)\na[0, 0] = t[0]", "after a store"),
        ("t = v * 2\nfor k in range(n):\n    v[k + 1] = t[k]", "after a store"),
        ("a[0], a[1] = a[1] + 0, a[0] + 0", "after a store"),
        ("t = (v + 1, scale(v, 2))", "after a store"),
        ("t = v + 1\nt[0] = 2", "no memory to change"),
        ("for k in range(n):\n    v = v * 2", "`a\\[:\\] = ...`"),
        ("p = v[:3]\nfor k in range(n):\n    p = cross(p, a[k])", "cannot outlast its round"),
        ("np.zeros(3)[:] = (1, 2)", "do not broadcast"),
        ("v[0] = np.zeros(3).reshape(2, -1)[0, 0]", "as many elements"),
        ("p = v if n else TABLE[0]\np[0] = 1", "cannot change a global array"),
        ("v[0] += a[0]", "an element cannot hold"),
        ("a[..., ...] = 1", "at most one"),
        ("p = a.transpose(0, 0)", "each axis once"),
    ],
)
def test_what_could_differ_from_numpy_is_refused(text, message):
    with pytest.raises(ab.CompileError, match=message):
        run(text)


def test_only_the_arrays_that_a_view_may_be_of_are_written():
    @ab.kernel
    def choose(a, b, x):
        p, q = (a, x) if x[0] else (b, x[1:])
        p[:1] = q[0]

    a, b, x = np.zeros(1), np.zeros(1), np.broadcast_to(3.0, 2)
    launch = choose.forall(1).options(device="interpreter")
    launch(a, b, x)
    assert (a[0], b[0]) == (3, 0)
    with pytest.raises(ab.ArgumentError, match="`b` is read-only"):
        launch(a, x[:1], x)


def test_each_item_has_its_own_view(device):
    @ab.kernel
    def pull(force, pos):
        i = ab.global_id(0)
        for other in pos:
            d = other - pos[i]
            force[i] += d * (d * d).sum()

    pos = np.random.default_rng(2).integers(0, 9, (37, 3))
    force, d = np.zeros_like(pos), pos - pos[:, None]
    pull.forall(len(pos)).options(device=device)(force, pos)
    assert_array_equal(force, (d * (d * d).sum(2, keepdims=True)).sum(1))


def test_an_array_has_any_number_of_axes():
    @ab.kernel
    def copy(y, x):
        y[ab.global_id(0)] = x[..., 1, :].T[ab.global_id(0)]

    x = np.arange(288.0).reshape(2, 3, 2, 2, 2, 2, 3)
    y = np.zeros_like(wanted := x[..., 1, :].T)
    copy.forall(3)(y, x)
    assert_array_equal(y, wanted)


def test_an_atomic_takes_a_part_of_a_complex_array(device):
    @ab.kernel
    def grid(z):
        ab.atomic.add(z.real, 0, 1)
        ab.atomic.add(z.imag, ab.global_id(0) % 2, 2)

    grid.forall(10).options(device=device)(z := np.zeros(2, np.complex64))
    assert list(z) == [10 + 10j, 10j]
