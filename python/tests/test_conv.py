import anabranch as ab
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

random = np.random.default_rng(8)


def floats(*shape):
    return random.uniform(-1, 1, shape).astype(np.float32)


def reference(x, w, stride=(1, 1), padding=((0, 0), (0, 0)), dilation=(1, 1), groups=1):
    padded = np.pad(x.astype(np.float64), ((0, 0), (0, 0), *padding))
    reach = [(side - 1) * step + 1 for side, step in zip(w.shape[2:], dilation, strict=True)]
    windows = sliding_window_view(padded, reach, (2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    parts = zip(np.split(windows, groups, 1), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum("ncpqrs,kcrs->nkpq", *part) for part in parts], 1)


def close(found, expected):
    assert (found.dtype, found.shape) == (np.float32, expected.shape)
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


def test_a_layer_matches_numpy_with_every_option():
    x, w = floats(2, 6, 13, 11), floats(10, 3, 3, 2)
    options = {"stride": (2, 1), "padding": ((1, 2), (0, 3)), "dilation": (1, 2), "groups": 2}
    layer, expected = ab.conv.Conv2d(w, **options), reference(x, w, **options)
    close(ab.conv.forward(x, w, **options), expected)
    w[:] = 0
    close(layer(x), expected)
    assert layer.output_shape(x.shape) == expected.shape
    assert "(10, 3, 3, 2)" in repr(layer)


def test_inputs_and_outputs_may_lie_anywhere():
    x, w = floats(2, 4, 9, 9), floats(4, 4, 3, 3)
    layer, expected = ab.conv.Conv2d(w, padding=1), reference(x, w, padding=((1, 1), (1, 1)))
    for given in (np.asfortranarray(x), x.astype(">f4"), x[::-1].copy()[::-1]):
        close(layer(given), expected)
    for out in (np.empty_like(x), np.empty((2, 4, 9, 18), np.float32)[..., ::2], x):
        assert layer(x, out) is out
        close(out, expected)


def test_the_model_names_an_algorithm_without_running():
    layer = ab.conv.Conv2d(floats(128, 128, 3, 3), padding=1)
    assert layer.predict((4, 128, 56, 56)) == "winograd4"


def test_gradients_on_a_tape_are_those_of_the_definition():
    x, w = floats(2, 3, 8, 7), floats(5, 3, 3, 3)
    options = {"stride": (2, 2), "padding": ((1, 1), (1, 1))}
    tape = ab.Tape(loss="shared")
    watched = [tape.watch(x), tape.watch(w)]
    y = ab.conv.forward(*watched, **options)
    seed = floats(*y.shape)
    dx, dw = tape.gradient((y * seed).sum(), watched)
    # The loss is linear in each, so a gradient's product with any direction is the loss there.
    u, v = floats(*x.shape), floats(*w.shape)
    assert (dx * u).sum() == pytest.approx((reference(u, w, **options) * seed).sum(), abs=1e-4)
    assert (dw * v).sum() == pytest.approx((reference(x, v, **options) * seed).sum(), abs=1e-4)


@pytest.mark.parametrize(
    ("options", "x", "words"),
    [
        ({"stride": 0}, floats(1, 2, 5, 5), "the stride is 0"),
        ({"padding": -1}, floats(1, 2, 5, 5), "not negative"),
        ({"dilation": (1, 2, 3)}, floats(1, 2, 5, 5), "one number or a pair"),
        ({"algorithm": "magic"}, floats(1, 2, 5, 5), "one of im2col"),
        ({"algorithm": "fft"}, floats(1, 2, 5, 5), "fft"),
        ({"workspace_limit": 1}, floats(1, 2, 5, 5), "workspace"),
        ({}, floats(1, 3, 5, 5), "has 3 channels"),
        ({}, floats(1, 2, 2, 5), "spans 3 rows"),
        ({}, floats(2, 5, 5), "four axes"),
        ({}, np.zeros((1, 2, 5, 5)), "float64"),
    ],
)
def test_mistakes_are_errors(options, x, words):
    with pytest.raises(ab.Error, match=words) as caught:
        ab.conv.Conv2d(floats(4, 2, 3, 3), **options)(x)
    assert ".rs" not in str(caught.value)


def test_a_wrong_output_is_refused():
    layer, x = ab.conv.Conv2d(floats(4, 2, 3, 3)), floats(1, 2, 5, 5)
    frozen = np.zeros((1, 4, 3, 3), np.float32)
    frozen.flags.writeable = False
    for out in (frozen, np.zeros((1, 4, 3, 3)), floats(1, 4, 3, 4), floats(2, 4, 3, 6)[..., ::2]):
        with pytest.raises(ab.ArgumentError):
            layer(x, out)


@pytest.mark.parametrize(
    ("side", "algorithm"), [(7, None), (7, "fft"), (3, None), (3, "winograd4")]
)
def test_a_fill_value_stays_within_the_filters_reach(side, algorithm):
    x, w = floats(1, 32, 40, 40), floats(32, 32, side, side)
    expected, reach = reference(x, w), slice(21 - side, 21)
    x[0, 0, 20, 20] = 9.97e36
    found = ab.conv.Conv2d(w, algorithm=algorithm)(x)
    assert np.abs(found[..., reach, reach]).min() > 1e30
    found[..., reach, reach] = expected[..., reach, reach]
    close(found, expected)
