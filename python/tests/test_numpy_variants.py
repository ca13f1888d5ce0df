"""Products and factorisations by our own code, which a deterministic run always takes."""

import anabranch as ab
import anabranch.numpy as np
import numpy
import pytest
from beside_numpy import assert_same, compare, fallbacks, lines

PRODUCTS = """
wide @ wide[0] | col @ wide | wide.T @ col | wide.T @ col[:, None] | col[None] @ wide
wide.T @ c[:, 0] | wide.T.reshape(4, -1, n) @ col | col @ wide.reshape(4, n, -1)
t @ t[:, 0, :, None] | a @ b.T | f.T @ f | s @ s.T | c.T @ c | t @ a.T | t @ t.mT | a.T @ t
a[::-1] @ plain.T | t.reshape(-1, 2, 2) @ t.reshape(-1, 2, 2) | q @ q.T
np.broadcast_to(row, a.shape) @ a.T
"""


@pytest.fixture(autouse=True)
def deterministic(monkeypatch):
    monkeypatch.setenv("ANABRANCH_DETERMINISTIC", "1")
    ab.configure()
    yield
    monkeypatch.undo()
    ab.configure()


@pytest.mark.parametrize("line", lines(PRODUCTS))
def test_products_are_close_to_numpys(line):
    assert not compare(line, "recorded", is_exact=False)


def test_a_product_has_the_bits_of_linalgs_and_its_result_is_lazy():
    a = numpy.random.default_rng(1).normal(size=(70, 300))
    product = np.array(a) @ np.array(a.T)
    assert_same(product, ab.linalg.matmul(a, a.T))
    assert (product * 2)._is_formula


def test_scaling_a_matrix_gives_the_same_bits_whether_it_is_fused_or_not():
    a, x = np.random.default_rng(1).normal(size=(300, 300)), np.linspace(0, 1, 300)
    assert_same((0.3 * a) @ x, numpy.array(np.array(numpy.array(a) * 0.3) @ x))


def positive_definite(dtype):
    rng = numpy.random.default_rng(1)
    a = rng.normal(size=(256, 256)) + (1j * rng.normal(size=(256, 256)) if dtype == "D" else 0)
    return (a + a.conj().T + 256 * numpy.eye(256)).astype(dtype)


@pytest.mark.parametrize("dtype", "fdD")
def test_factorisations_are_close_to_numpys_and_cholesky_reads_one_triangle(dtype):
    a, before = positive_definite(dtype), fallbacks()
    lower = numpy.where(numpy.tri(256, dtype=bool), a, numpy.nan)
    assert_same(np.linalg.cholesky(np.array(lower)), numpy.linalg.cholesky(a), is_exact=False)
    for b in (a[0], a[:, :3]):
        assert_same(np.linalg.solve(np.array(a), b), numpy.linalg.solve(a, b), is_exact=False)
    assert fallbacks() == before


def test_what_only_lapack_accepts_is_solved_without_a_warning():
    a = numpy.eye(256)
    a[:2, :2] = [[1, 1], [1, 1 + 2e-16]]
    assert_same(np.linalg.solve(np.array(a), a[0]), numpy.linalg.solve(a, a[0]))
    assert_same(np.linalg.cholesky(np.array(a)), numpy.linalg.cholesky(a))
    b = numpy.full(256, numpy.nan)
    assert_same(np.linalg.solve(np.eye(256), b), b)


@pytest.mark.parametrize(
    "line", ["np.linalg.solve(np.ones((256, 256)), v[:256])", "np.linalg.cholesky(-np.eye(256))"]
)
def test_a_matrix_that_cannot_be_factored_raises_numpys_error(line):
    assert not compare(line, "recorded", fails=True)


def test_a_part_of_a_pending_matrix_is_not_taken_for_a_temporary():
    centred = np.ones((300, 300)) - np.linspace(0, 1, 300)
    assert centred.T._is_formula and not centred[:, 1:]._is_formula


def test_our_variants_load_no_driver_of_a_device(run, opencl):
    program = """
import anabranch.numpy as lazy

def has_driver():
    return "libOpenCL" in open("/proc/self/maps").read()

a = lazy.eye(600) + 0.001
a @ a, lazy.linalg.cholesky(a), lazy.linalg.solve(lazy.triu(a), a[0])
print(has_driver())
ab.linalg.matmul(a, a)
print(has_driver())
"""
    assert run(program, ANABRANCH_DEVICES="cpu,opencl") == "False\nTrue\n"
