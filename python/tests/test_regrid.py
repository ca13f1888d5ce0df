import anabranch as ab
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

SQUARE = ([0, 1], [0, 1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_plane_is_kept_on_every_leading_axis(dtype):
    lat, lon = np.array([60.0, 50, 45, 30]), np.arange(0.0, 50, 10)
    to_lat, to_lon = np.random.default_rng(1).uniform(30, 40, (2, 3, 7))
    gains = np.arange(36.0).reshape(2, 18, 1, 1)
    fields = np.asfortranarray(gains * (lat[:, None] + 2 * lon), dtype)
    wanted = (gains * (to_lat + 2 * to_lon)).astype(dtype)
    for source in ((lat, lon), np.meshgrid(lat, lon, indexing="ij")):
        regridder = ab.regrid.Regridder(*source, to_lat, to_lon)
        assert_allclose(regridder(fields), wanted, rtol=4 * np.finfo(dtype).eps, strict=True)
    assert regridder(fields[:0]).shape == (0, 18, 3, 7)


def test_missing_values_stay_missing_or_are_left_out():
    grids = ([0], [0, 1, 2, 3], [0], [1.5], "conservative")
    bounds = {"src_bounds": ([-1, 1], None), "dst_bounds": ([[-1, 1]], [-0.5, 3.5])}
    field = np.ma.masked_equal([[2, -9, 4, -9]], -9)
    assert ab.regrid.Regridder(*grids, **bounds)(field).mask.all()
    regridder = ab.regrid.Regridder(*grids, renormalise=True, **bounds)
    assert (regridder(field)[0, 0], regridder.coverage(field)[0, 0]) == (3, 0.5)

    nearest = ab.regrid.Regridder(*SQUARE, 0.75, [0.25, 9], "nearest", mask=[[1, 1], [0, 0]])
    assert_array_equal(nearest([[5, 10], [20, 30]]), [[5, np.nan]])
    assert nearest.outside_cells == 1


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda make: make(*SQUARE, [40], [40]), "do not overlap"),
        (lambda make: make(*SQUARE, [0], [0], "cubic"), "bilinear, nearest or conservative"),
        (lambda make: make(*SQUARE, [0, 0], [0]), "in the target, the latitudes neither rise"),
        (lambda make: make(*SQUARE, [[0]], [0]), "both 1-D or both 2-D"),
        (lambda make: make(*SQUARE, *SQUARE, mask=[1]), "the mask has the shape"),
        (lambda make: make(*SQUARE, *SQUARE, src_bounds=([0, 1], None)), "bounds of the latitudes"),
        (lambda make: make(*SQUARE, *SQUARE)(np.ones((2, 3))), r"shape \(2, 3\)"),
        (lambda make: make(*SQUARE, *SQUARE)(np.eye(2) * 1j), "complex128"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ab.ArgumentError, match=message):
        mistake(ab.regrid.Regridder)


@pytest.mark.parametrize("method", ["bilinear", "nearest", "conservative"])
def test_cells_that_all_lie_on_one_point_hold_nothing(method):
    zeros = np.zeros((300, 300))
    with pytest.raises(ab.ArgumentError, match="overlap"):
        ab.regrid.Regridder(zeros, zeros, zeros, zeros, method, cache=False)
