"""The functions of `anabranch.numpy` against NumPy's. `beside_numpy` has the operands."""

import pytest
from beside_numpy import SIZES, compare, lines

CREATION = """
np.array(a) | np.array(f) | np.array(f, order="C") | np.array(a, "f4") | np.array(a, copy=None)
np.array([[1, 2], [3, 4.5]]) | np.array([a, b]) | np.array((f, f)) | np.array([i, s])
np.array(plain) | np.array(3) | np.array(["x", "yz"]) | np.array(a[::2, ::-1]) | np.array(z)
np.asarray(a) | np.asarray(a, float) | np.asarray(a, order="F") | np.asarray(a, copy=True)
np.asarray(plain) | np.asarray([1, 2]) | np.asanyarray(f) | np.asarray(a=i, dtype=float)
np.ascontiguousarray(f) | np.ascontiguousarray(a) | np.ascontiguousarray(z) | np.asfortranarray(a)
np.copy(f) | f.copy() | np.copy(a, "F") | np.from_dlpack(a)
a.astype(int) | f.astype("f4") | a.astype(float) | a.astype(float, copy=False) | c.astype(bool)
i.astype(complex, "F") | i.astype(float, casting="safe") | np.astype(a, np.float16)
np.zeros(a.shape) | np.zeros(n * n, int) | np.zeros([n, n], "c8", "F") | np.zeros(()) | np.zeros(0)
np.zeros(np.int64(n)) | np.zeros(3, "U2") | np.ones(a.shape, bool) | np.ones(shape=(2, n, n))
np.empty(a.shape, "i2", order="F").strides | np.ndarray(a.shape, dtype=np.float32).strides
np.full(a.shape, 3) | np.full(a.shape, 2.7, int) | np.full(a.shape, row) | np.full(a.shape, 1j)
np.zeros_like(f) | np.zeros_like(a.T, int) | np.ones_like(t.transpose(1, 0, 2)) | np.zeros_like(z)
np.zeros_like(f, order="C") | np.ones_like(f, order="A") | np.zeros_like(f, shape=(4, 5))
np.zeros_like(f, shape=7) | np.zeros_like(plain) | np.zeros_like([1, 2]) | np.empty_like(f).strides
np.full_like(i, 2.7) | np.full_like(f, row) | np.full_like(a, np.nan, "f4")
np.arange(v.size) | np.arange(-3, 3 * v.size, 2) | np.arange(v.size, 0, -1) | np.arange(0)
np.arange(0.1, v.size / 7, 0.1) | np.arange(0.3, v.size, 0.7, dtype="f4") | np.arange(-0.0, v.size)
np.arange(v.size, dtype="u1") | np.arange(v.size, dtype=float) | np.arange(1, v.size, step=0.3)
np.arange(0, -v.size, -1.0) | np.arange(v.size, 0, -1, dtype="u2") | np.arange(start=1, stop=n)
np.linspace(-1, 2.3, v.size) | np.linspace(0, 1, v.size, endpoint=False, retstep=True)
np.linspace(-9, 9, v.size, dtype=int) | np.linspace(0.1, 7, v.size, dtype="f4")
np.linspace(1, 1, v.size) | np.linspace(row, 2, n)
np.eye(n) | np.eye(n, n + 9, 2, int, "F") | np.eye(n, k=-1, dtype=bool) | np.identity(n)
a.fill(3); a | i.fill(2.7); i | a[::2].fill(np.nan); a | np.copyto(a, b) | np.copyto(a, row)
np.copyto(s, 2.5) | np.copyto(a, i, where=m) | np.copyto(i, a, "unsafe") | np.copyto(u, 7, where=m)
np.copyto(a[1:], a[:-1]) | np.copyto(a, plain)
"""

VIEWS = """
np.transpose(t) | np.transpose(t, (1, 0, 2)) | t.transpose(2, 0, 1) | t.mT | np.matrix_transpose(t)
np.swapaxes(t, 0, -1) | t.swapaxes(0, 1) | np.moveaxis(t, 0, -1) | np.rollaxis(t, 2)
np.flip(a) | np.flip(t, (0, 2)) | np.flip(z) | np.fliplr(a) | np.flipud(a) | np.rot90(a, 3)
np.squeeze(a[None]) | a[:, :1].squeeze(1) | np.squeeze(a) | np.expand_dims(a, (0, 2))
np.broadcast_to(row, a.shape) | np.broadcast_to(z, 5) | np.broadcast_arrays(a, b)
np.atleast_1d(z) | np.atleast_2d(v) | np.atleast_3d(a) | np.atleast_2d(a, v, 3)
np.diagonal(a, 1) | t.diagonal(0, 1, 2) | np.linalg.diagonal(t) | np.unstack(t) | np.unstack(row)
np.split(a, 2) | np.split(v, [3, 9]) | np.array_split(a, 4, 1) | np.hsplit(a, 2) | np.dsplit(t, 2)
np.split(v, np.array([3, 9])) | np.lib.stride_tricks.sliding_window_view(a, (2, 3))
np.reshape(a, -1) | np.reshape(f, -1) | np.reshape(f, (2, -1), order="F") | np.reshape([1, 2], 2)
a.ravel() | f.ravel() | f.ravel("F") | f.ravel("K") | f.ravel("A") | np.ravel(v[::2]) | z.ravel()
a.flatten() | f.flatten("F") | a.flatten("F") | e.flatten() | a.flatten().base
c.real | c.imag | a.real | a.imag | np.real(c) | np.imag(f) | np.real(1j) | c.conj() | a.conjugate()
c.real = b; c | c.imag = 2; c | a.view() | a.view("i8") | c.view(float) | a.view(np.ndarray)
np.shape(a) | np.ndim(t) | np.size(a, 1) | np.result_type(s, i, 2.0) | np.iscomplexobj(c)
np.isfortran(f) | np.can_cast(i, float) | np.shape([[1, 2]]) | np.triu_indices_from(a)
"""

JOINS = """
np.concatenate([a, b]) | np.concatenate((a, i), -1) | np.concatenate([f, f])
np.concatenate([a, f]) | np.concatenate([a, f], None) | np.concatenate(([0], v)) | np.concatenate(t)
np.concatenate([a, plain], dtype="f4") | np.concatenate([t.T, t.T], 1) | np.concatenate([a.T, e])
np.concatenate([a[:2], a[2:]], out=b) | np.concat([m, u]) | np.concatenate([a])
np.stack([a, b]) | np.stack([a, b], -1) | np.stack([f, f], 1) | np.stack([v, k])
np.vstack([a, row]) | np.hstack([v, 1, z]) | np.hstack([a, f]) | np.dstack([a, b])
np.column_stack([a, col]) | np.column_stack([v, v]) | np.append(a, 1) | np.append(a, b, 0)
np.roll(v, 3) | np.roll(a, -5) | np.roll(f, 2, 0) | np.roll(t, (1, -2), (0, 2)) | np.roll(a, 0, 1)
np.roll(a, 1, (0, 1)) | np.roll(a, (1, 2), (0, 0)) | np.roll(a, 1000, -1) | np.roll(f, 1)
np.pad(a, 1) | np.pad(f, (1, 2)) | np.pad(i, ((0, 1), (2, 0)), constant_values=((1, 2), (3, 4.5)))
np.pad(a, 2, "edge") | np.pad(t, (2, 1), "wrap") | np.pad(a, (2, 5), "reflect") | np.pad(a, 0)
np.pad(a, (3, 6), "symmetric") | np.pad(v, (0, 3), constant_values=np.inf) | np.pad(m, [[1], [2]])
np.tile(a, 2) | np.tile(row, (n, 2)) | np.tile(f, (2, 1, 3)) | np.tile(f, 1) | np.tile(a, 0)
np.repeat(a, 2) | f.repeat(3, 0) | np.repeat(t, 2, axis=-2) | np.repeat(z, v.size)
np.meshgrid(row, col) | np.meshgrid(row, col, [1, 2], indexing="ij") | np.meshgrid(v)
np.meshgrid(row, col, sparse=True) | np.meshgrid(row, col, k[:3])
np.take(a, k) | f.take([1, -1], 1) | np.take(t, k[:6].reshape(2, 3), 1) | np.take(a, 2, 0)
np.take(v, 3) | np.take(row, k * 9 - 20, mode="wrap") | np.take(row, k * 9 - 20, mode="clip")
"""

ELEMENTWISE = """
np.where(m, a, b) | np.where(m, s, 0) | np.where(i, 1, 2.0) | np.where(m, f, row.tolist())
np.where(m, plain, a) | np.where(True, 1, 2)
np.clip(a, -1, 1) | f.clip(0) | a.clip(max=b) | np.clip(u, -5, 300) | np.clip(i, 0.5, None)
np.clip(a, min=0) | np.clip(a, 0, 1, out=b) | np.clip(q, row, 1) | np.clip(5, 1, 2)
np.clip(z, 0, 1) | np.round(a) | np.round(a, 2) | s.round(3) | np.around(f * 1000, -2)
np.round(2.567, 1) | np.diff(a) | np.diff(f, 2, 0) | np.diff(m) | np.diff(u, prepend=0)
np.diff(a, append=b) | np.clip(u, 0, 9, out=b) | np.diff(a, 0) | np.triu(a) | np.tril(f, -1)
np.triu(t, 2) | np.tril(m) | np.triu(u, -3) | np.add.outer(col, row) | np.subtract.outer(a, [1, 2])
np.multiply.outer(2, s) | np.outer(col, row) | np.outer(f, [1, 2]) | np.outer(col, row, out=a)
"""

EXACT_REDUCTIONS = """
e.sum() | e.prod(0) | i.sum() | u.sum(0) | np.sum(m, 1) | np.sum(i, dtype="i1") | i.prod(1)
np.sum(i, (0, 1), keepdims=True) | np.sum(i, initial=5, where=m) | np.sum(i, ()) | np.sum([1, 2])
np.sum(3) | z.sum() | a.min() | np.max(f, 0) | np.amax(t, (0, 2)) | q.max(1) | q.min()
np.max(t.T, 1) | u.max() | np.min(a, 1, keepdims=True) | a.max(0, row)
a.max(1, initial=0.5, where=m) | np.max(plain) | m.any() | m.all(0) | np.any(i, 1) | np.all(q)
np.any(c, axis=(0, 1), keepdims=True) | np.count_nonzero(i) | np.count_nonzero(m, 0)
np.count_nonzero(q, axis=1, keepdims=True) | a.argmax() | f.argmin() | np.argmax(i, 0)
np.argmin(t.T, 1) | q.argmax() | np.argmin(q, 1) | (q + 1).argmax() | abs(i).argmin() | m.argmax(1)
wide.argmax(1) | wide.argmin(-1, keepdims=True) | (-wide).argmax(1)
m.all() | (a < 9).all() | np.any(a > 9) | (a > 9).T.any() | (e > 0).all()
np.argmax(a, keepdims=True) | np.argmin(u, -1, keepdims=True) | a.cumsum() | np.cumsum(f, 0)
np.cumsum(u, 1) | np.cumsum(m) | np.cumprod(s, 1) | c.cumsum(0) | np.cumsum(i, 0, float)
np.cumsum(a, 1, out=b) | np.cumulative_sum(v) | f.cumsum() | np.add.reduce(i)
np.maximum.reduce(a, 1) | np.logical_or.reduce(i, None) | np.add.reduce(u, 1, "u1")
np.minimum.reduce(a, out=row) | np.add.accumulate(a) | np.multiply.accumulate(i, axis=1)
np.bincount(k) | np.bincount(u.ravel(), minlength=300) | np.bincount(m.ravel())
np.bincount([1, 1]) | np.histogram(a) | np.histogram(s, 7) | np.histogram(i, 18)
np.histogram(q, 5, (-1, 1)) | np.histogram(v, [-1, 0, 0.5, 3]) | np.histogram(k, np.arange(5))
np.histogram(a, 4, density=True) | np.histogram(a * 0, 3) | k[:n] @ wide.astype(int) | i @ i.T
u.T @ u | m @ m.T | i @ i[0] | i[:, 0] @ i | k @ k | np.stack([i, i]) @ np.stack([i.T, i.T])
"""

# Float sums have a tree of their own, and products have variants.
ROUNDED = """
a.sum() | np.sum(f, 0) | s.sum(1) | c.sum() | t.sum((0, 2)) | np.sum(t.T, 1)
np.sum(s, dtype=float) | h.sum(1) | np.prod(a, 0) | np.sum(a, 0, out=row) | np.sum(a, where=m)
np.sum(plain, 1) | a.mean() | np.mean(i, 0) | s.mean(1, keepdims=True) | h.mean() | c.mean(0)
np.mean(m) | h.mean(1) | np.mean(s, dtype=float) | a.var() | np.var(s, 0) | np.std(i, 1, ddof=1)
c.var(0) | np.std(t, (1, 2)) | np.var(a, correction=1, keepdims=True) | np.std(s, dtype=float)
np.var(m) | np.std([1, 2, 4]) | np.linalg.norm(a) | np.linalg.norm(v, 1) | np.linalg.norm(c, axis=0)
np.linalg.norm(i, np.inf, 1) | np.linalg.norm(s, "fro")
np.linalg.norm(t, axis=(1, 2), keepdims=True) | np.linalg.norm(t) | np.linalg.norm(v, -np.inf)
np.linalg.vector_norm(t, axis=(0, 2), ord=1) | np.bincount(k, v) | np.histogram(a, 5, weights=b)
np.histogram(a, 5, weights=s) | v @ v | a @ row | col @ wide | (2 * wide.T) @ col | col @ (wide + 1)
a @ b.T | f.T @ f | s @ s.T | c @ row | c.T @ c | i @ s.T | h @ h.T | a @ row[:, None]
col[None] @ f | a @ plain.T | plain @ row | a @ row.tolist() | t @ a.T | t @ row | col @ t | a.T @ t
t @ t.mT | t[:, None] @ t.mT | e @ a | t[:, :, None] @ t[..., None] | t @ t[:, 0, :, None]
t.reshape(-1, 2, 2) @ t.reshape(-1, 2, 2) | np.matmul(a, row) | np.linalg.matmul(a, b.T)
np.matmul([1.0, 2], [3, 4]) | col[:, None] @ v[None] | np.dot(v, v) | a.dot(row) | np.dot(a, b.T)
np.dot(a, 2) | np.dot(t, a.T) | np.dot(a.T, t) | np.dot(a, row, out=col) | np.dot(s, 2.0)
np.vdot(c, c) | np.vdot(a, f) | np.inner(v, v) | np.inner(a, b) | np.inner(a, t) | np.inner(a, 2)
np.tensordot(t, a) | np.tensordot(a, b) | np.tensordot(t, t, ([0, 2], [0, 2]))
np.tensordot(a, row, 1) | np.tensordot(a, t, (0, 1)) | np.einsum("ij,kj->ik", a, b)
np.einsum("ij,kj", a, f) | np.einsum("ij,ij->i", a, i) | np.einsum("ij,ij", a, b)
np.einsum("ij,j->ij", f, row) | np.einsum("bij,bkj->bki", t, t) | np.einsum("...j,kj->...k", t, a)
np.einsum("...j,...j", t, a) | np.einsum("ij,k->ki", a, col) | np.einsum("bij,ik->kb", t, c)
np.einsum("ij, j", a, row) | np.einsum("ij,kl->", a, b)
np.linalg.solve(a @ a.T + n * np.eye(n), col) | np.linalg.cholesky(a @ a.T + n * np.eye(n))
"""

THROUGH_NUMPY = """
numpy.transpose(a) | numpy.concatenate([a, b]) | numpy.max(a, axis=0) | numpy.where(m, a, 0)
numpy.zeros_like(f) | numpy.add.outer(col, row) | numpy.add.reduce(i) | numpy.shape(a)
numpy.minimum.reduce(a, out=row) | numpy.clip(a, 0, 1) | numpy.dot(i, i.T) | numpy.ones(3, like=a)
"""

FALLBACKS = {
    "np.sort(a)": "sort",
    "numpy.sort(a)": "sort",
    "a.sort(); a": "ndarray.sort",
    "m.nonzero()": "ndarray.nonzero",
    "np.where(m)": "where",
    "np.unique_counts(i)": "unique_counts",
    "np.linalg.inv(a @ a.T + n * np.eye(n))": "linalg.inv",
    "numpy.linalg.svd(a[:4, :3])": "linalg.svd",
    "np.fft.rfft(v)": "fft.rfft",
    "np.polynomial.chebyshev.chebval(v, [1, 2])": "polynomial.chebyshev.chebval",
    "np.ma.masked_less(a, 0).filled(1).tolist()": "ma.masked_less",
    "np.lib.stride_tricks.as_strided(v, (3, 2), (8, 16))": "lib.stride_tricks.as_strided",
    "np.add.at(row, k, 1)": "add.at",
    "np.subtract.reduce(i)": "subtract.reduce",
    "np.maximum.accumulate(a)": "maximum.accumulate",
    "np.fill_diagonal(a, 0)": "fill_diagonal",
    "np.pad(a, 2, 'maximum')": "pad",
    "np.repeat(row, np.arange(n + 2))": "repeat",
    "np.einsum('ii', a[:, :n])": "einsum",
    "np.linalg.norm(a, 2)": "linalg.norm",
    "np.max(c, 0)": "max",
    "a.astype(object)": "ndarray.astype",
    "np.mgrid[:3, 0:1:4j]": "mgrid",
    "np.ogrid[:3, :2]": "ogrid",
    "np.r_[v, 1:3]": "r_",
    "np.c_[v, v]": "c_",
}

MISTAKES = """
np.zeros(-1) | np.zeros(2.5) | np.zeros(3, "nothing") | np.zeros(3, order="X") | np.zeros()
np.empty((2**40, 2**40)) | np.ones(3, device="gpu") | np.full(a.shape, col)
np.full(a.shape, 300, "u1") | np.array([a, a[1:]]) | np.asarray(a, int, copy=False)
a.astype(int, casting="safe") | c.astype(float) | np.arange(0, v.size, 0) | np.linspace(0, 1, -1)
np.linspace(0, 1, 2.5) | np.eye(-n, -n) | np.copyto(i, a) | np.copyto(a, col) | np.copyto(u, 300)
np.copyto(a, b, where=i) | i.fill(np.nan) | np.broadcast_to(row, a.shape).fill(0) | a.imag = 1; a
v.mT | a.transpose(0) | a.squeeze(0) | np.split(a, n + 1) | a.ravel("X") | np.flip(a, 2)
np.reshape(a, 7) | np.broadcast_arrays(a, col) | np.concatenate([a, a.T]) | np.concatenate([a, v])
np.concatenate([]) | np.concatenate([a, b], 2) | np.concatenate([a, b], dtype=int)
np.stack([a, a.T]) | np.concatenate([z, v]) | np.roll(a, 1, 2) | np.pad(a, -1) | np.pad(a, 1.5)
np.pad(a, (1, 2, 3)) | np.pad(a, 1, "edge", constant_values=1) | np.tile(a, -1) | np.repeat(a, -1)
np.meshgrid(v, indexing="x") | np.take(a, [v.size]) | np.take(a, v) | np.where(m, a)
np.where(m, a, col) | np.clip(a, 0) | np.clip(i, 0.5, 1, out=i) | np.diff(a, -1) | np.diff(z)
np.diff(a, axis=2) | np.round(a, 0.5) | np.add.accumulate(a, None) | a.sum(2) | a.sum((0, 0))
a.sum([0]) | a.sum(0.0) | a.sum(0, out=col) | a.sum(nothing=1) | e.max() | a.max(where=m)
a.argmax((0, 1)) | e.argmin() | e.mean() | a.var(ddof=a.size) | a.cumsum(3)
np.linalg.norm(v, "fro") | np.linalg.norm(t, 2) | np.cumulative_sum(a) | np.sum(c, dtype=float)
np.bincount(k - 1) | np.bincount(v) | np.bincount(k, row) | np.bincount(u) | np.histogram(q)
np.histogram(a, 0) | np.histogram(a, [2, 1]) | np.histogram(a, weights=v) | a @ b | a @ 2 | v @ row
t @ t[:2].mT | np.dot(a, b) | np.vdot(a, row) | np.inner(a, col) | np.dot(a, row, out=row)
np.tensordot(a, t) | np.einsum("ij,jk", a, b) | np.einsum("i,i", a, b) | np.einsum("ij,ij->k", a, b)
np.einsum("...j,...j->j", a, b) | np.linalg.solve(a, col) | np.linalg.cholesky(-np.eye(n)) | bool(a)
float(a) | [1, 2][z] | np.nothing | np.linalg.nothing
"""

pytestmark = pytest.mark.parametrize("size", SIZES)


@pytest.mark.parametrize(
    "line", lines(CREATION + VIEWS + JOINS + ELEMENTWISE + EXACT_REDUCTIONS + THROUGH_NUMPY)
)
def test_native_functions_have_numpys_bits(line, size):
    assert not compare(line, size)


@pytest.mark.parametrize("line", lines(ROUNDED))
def test_native_sums_and_products_are_close_to_numpys(line, size):
    assert not compare(line, size, is_exact=False)


@pytest.mark.parametrize("line", FALLBACKS)
def test_other_functions_are_left_to_numpy_and_counted(line, size):
    assert compare(line, size, is_exact=False) == {FALLBACKS[line]: 1}


@pytest.mark.parametrize("line", lines(MISTAKES))
def test_mistakes_raise_what_numpy_raises(line, size):
    compare(line, size, fails=True)
