"""The package's public names, and the manual's examples of them."""

import inspect
import pickle
import re
import subprocess
import sys
from pathlib import Path

import anabranch as ab
import pytest

ROOT = Path(__file__).parents[2]
MODULES = [ab] + [getattr(ab, p.stem) for p in Path(ab.__file__).parent.glob("[!_]*.py")]
PUBLIC = [getattr(module, name) for module in MODULES for name in module.__all__]


def test_the_package_has_no_public_name_but_those_that_it_lists():
    # `cuda` and `numpy` are there only once something has imported them.
    names = {name for name in vars(ab) if name[0] != "_"} - {"cuda", "numpy"}
    assert names == set(ab.__all__) - {"__version__"}


def test_every_public_function_class_and_member_has_a_docstring():
    def members(cls):
        bases = [base for base in cls.__mro__ if base.__module__.startswith("anabranch")]
        return [getattr(cls, name) for base in bases for name in vars(base) if name[0] != "_"]

    inner = [member for one in PUBLIC if inspect.isclass(one) for member in members(one)]
    described = [one for one in PUBLIC + inner if callable(one) or isinstance(one, property)]
    assert len(described) > 100
    assert [one for one in described if not one.__doc__] == []


def test_every_error_can_come_back_from_another_process():
    errors = [one for one in PUBLIC if inspect.isclass(one) and issubclass(one, ab.Error)]
    assert ab.linalg.LinAlgError in errors
    for error in errors:
        copy = pickle.loads(pickle.dumps(error("why")))
        assert (type(copy), copy.args) == (error, ("why",))


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if examples(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_examples_run(page, tmp_path):
    script = tmp_path / "examples.py"
    script.write_text("\n".join(examples(page)))
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
