"""`anabranch.numpy` has the names and submodules of NumPy."""

import copy
import importlib
import inspect
import pickle

import anabranch.numpy as np
import numpy
import pytest
from beside_numpy import assert_same, fallbacks

SUBMODULES = ["fft", "lib", "lib.stride_tricks", "linalg", "ma", "polynomial.legendre", "random"]
SUBMODULES += ["dtypes", "exceptions", "rec", "strings", "testing", "typing"]


@pytest.mark.parametrize("path", ["", *(f".{name}" for name in SUBMODULES)])
def test_a_module_has_numpys_names_documents_and_signatures(path):
    theirs, ours = importlib.import_module(f"numpy{path}"), {}
    exec(f"from anabranch.numpy{path} import *", ours)
    public = getattr(theirs, "__all__", None) or [n for n in vars(theirs) if n[0] != "_"]
    assert ours.keys() - {"__builtins__"} == set(public)
    for name in public:
        original, function = getattr(theirs, name), ours[name]
        if function is not original and inspect.isfunction(function):
            assert (function.__name__, function.__doc__) == (original.__name__, original.__doc__)
            assert inspect.unwrap(function) is inspect.unwrap(original)
        if function is not original and (
            inspect.isfunction(function) or type(function) is np.ufunc
        ):
            assert pickle.loads(pickle.dumps(function)) is function


def test_submodules_are_the_same_however_they_are_reached():
    import anabranch.numpy.linalg
    from anabranch.numpy.fft import fft
    from anabranch.numpy.lib import stride_tricks

    assert anabranch.numpy.linalg is np.linalg
    assert (fft, stride_tricks) == (np.fft.fft, np.lib.stride_tricks)
    assert np.emath.sqrt(-1) == 1j
    assert set(dir(np)) == set(dir(numpy))
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("anabranch.numpy.nothing")


def test_classes_and_constants_are_numpys_own_and_aliases_stay_aliases():
    for name in ["float64", "dtype", "pi", "newaxis", "errstate", "s_", "seterr", "__version__"]:
        assert getattr(np, name) is getattr(numpy, name)
    assert np.linalg.LinAlgError is numpy.linalg.LinAlgError
    assert (np.abs is np.absolute, np.concat is np.concatenate) == (True, True)
    assert inspect.signature(np.sum) == inspect.signature(numpy.sum)


def test_a_ufunc_looks_like_numpys():
    assert (np.add.nin, np.add.identity, np.add.__name__) == (2, 0, "add")
    assert (repr(np.add), np.add.__doc__) == (repr(numpy.add), numpy.add.__doc__)
    assert isinstance(np.add, np.ufunc) and isinstance(numpy.add, np.ufunc)
    assert {numpy.add: "found"}[np.add] == "found"
    assert copy.deepcopy(np.add) is np.add


def test_the_package_and_its_submodules_are_imported_only_when_asked_for(run):
    program = """
        import sys
        print("anabranch.numpy" in sys.modules)
        import anabranch.numpy
        print({"numpy.random", "numpy.fft", "numpy.ma", "numpy.testing"} & sys.modules.keys())
    """
    assert run(program).split() == ["False", "set()"]


def test_it_is_a_namespace_of_the_standard():
    x = np.ones(3)
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2024.12") is np
    assert np.__array_api_version__ == "2024.12"
    assert np.__array_namespace_info__().default_device() == x.device == "cpu"
    assert x.to_device("cpu") is x
    for refused in (lambda: x.to_device("gpu"), lambda: x.__array_namespace__(api_version="1")):
        with pytest.raises(ValueError):
            refused()


def draws(np, make):
    random = make(np.random)
    x, rows = np.arange(9), [np.full(2, 1), np.full(2, 2), np.full(2, 3)]
    random.shuffle(x)
    random.shuffle(rows)
    chosen = random.choice(x, 4, replace=False, p=np.full(9, 1 / 9))
    return x, rows, chosen, random.normal(size=3), random.random(), random.permutation(5)


@pytest.mark.parametrize(
    "make",
    [
        lambda random: random.seed(3) or random,
        lambda random: random.default_rng(3),
        lambda random: random.default_rng(random.default_rng(3)),
        lambda random: random.default_rng(3).spawn(2)[1],
        lambda random: random.Generator(random.Philox(3)),
        lambda random: random.RandomState(3),
        lambda random: pickle.loads(pickle.dumps(random.default_rng(3))),
        lambda random: copy.deepcopy(random.RandomState(3)),
    ],
)
def test_random_numbers_are_lazy_arrays_from_numpys_streams(make):
    assert_same(draws(np, make), draws(numpy, make))


def test_generators_are_numpys_and_numpys_are_ours():
    assert isinstance(np.random.default_rng(), numpy.random.Generator)
    assert isinstance(numpy.random.default_rng(), np.random.Generator)
    assert isinstance(np.random.RandomState(), numpy.random.RandomState)
    before = fallbacks()
    np.random.rand(2), np.random.default_rng().normal(size=2)
    assert fallbacks() - before == {"random.rand": 1, "random.normal": 1}


def test_files_are_saved_and_loaded(tmp_path):
    x = np.arange(5000.0) * 2
    numpy.save(tmp_path / "x.npy", x)
    np.savez(tmp_path / "x.npz", x=x)
    np.savetxt(tmp_path / "x.txt", x)
    with np.load(tmp_path / "x.npz") as archive:
        loaded = [np.load(tmp_path / "x.npy"), archive["x"], np.loadtxt(tmp_path / "x.txt")]
    assert_same(loaded, [numpy.arange(5000.0) * 2] * 3)
