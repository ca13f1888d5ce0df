import anabranch as ab
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
def test_results_match_numpy(dtype):
    parts = np.random.default_rng(3).random((2, 40, 80))
    a = (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)
    a = a[::-1, ::2]
    a += 20 * np.eye(40)
    hermitian, b = a @ a.conj().T, a.T[:, :3]
    close = {"atol": 2000 * np.finfo(dtype).eps, "strict": True}
    assert_allclose(ab.linalg.matmul(a, b), a @ b, **close)
    assert_allclose(ab.linalg.matmul(a[0], a), a[0] @ a, **close)
    assert_allclose(ab.linalg.solve(a, b), np.linalg.solve(a, b), **close)
    assert_allclose(ab.linalg.solve(a, b[:, 0]), np.linalg.solve(a, b[:, 0]), **close)
    assert_allclose(ab.linalg.cholesky(hermitian), np.linalg.cholesky(hermitian), **close)


def test_inputs_are_converted():
    assert_array_equal(
        ab.linalg.solve([[4, 2], [2, 10]], np.array([8, 22], ">f4")), [1.0, 2.0], strict=True
    )
    assert_array_equal(ab.linalg.matmul(np.broadcast_to(2.0, (2, 3)), np.ones(3)), [6, 6])
    assert ab.linalg.solve(np.zeros((0, 0)), np.zeros(0)).shape == (0,)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ab.linalg.solve([[1, 2], [2, 4]], [1, 1]), "singular"),
        (lambda: ab.linalg.solve([[1, 2]], [1]), "not square"),
        (lambda: ab.linalg.solve([[np.nan]], [1]), "holds NaN"),
        (lambda: ab.linalg.cholesky([[-1]]), "not positive definite"),
        (lambda: ab.linalg.matmul(np.eye(2), np.eye(3)), "cannot multiply"),
        (lambda: ab.linalg.cholesky(np.ones((2, 2, 2))), "expected a matrix"),
    ],
)
def test_errors_are_numpys_too(mistake, message):
    with pytest.raises(np.linalg.LinAlgError, match=message) as raised:
        mistake()
    assert isinstance(raised.value, ab.Error)


def wilkinson(order):
    a = np.eye(order) - np.tri(order, k=-1)
    a[:, -1] = 1
    return a


@pytest.mark.filterwarnings("error")
def test_growth_is_made_up_for():
    a, x = wilkinson(60), np.random.default_rng(4).standard_normal(60)
    assert_allclose(ab.linalg.solve(a, a @ x), x, atol=1e-13)


@pytest.mark.parametrize(
    ("a", "words"),
    [
        (wilkinson(200), "backward error"),
        (1 / (np.arange(1, 9, dtype="f") + np.arange(8, dtype="f")[:, None]), "nearly singular"),
        (np.eye(80) - np.tri(80, k=-1), "nearly singular"),
    ],
)
def test_a_solution_that_cannot_be_trusted_warns_at_the_callers_line(a, words):
    with pytest.warns(RuntimeWarning, match=words) as warnings:
        ab.linalg.solve(a, np.random.default_rng(5).random(len(a)).astype(a.dtype))
    assert [warning.filename for warning in warnings] == [__file__]
