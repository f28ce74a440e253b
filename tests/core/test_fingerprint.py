"""A function's fingerprint changes with whatever it uses, and with nothing else."""

import os
import subprocess
import sys

import pytest

from robo_datasets.core.fingerprint import Fingerprint

# Each defines `f` in some way, with a value at VALUE.
PROGRAMS = {
    "constant": "f = lambda x: x * VALUE",
    "global": "k = VALUE\nf = lambda x: x * k",
    "closure": "def make(k): return lambda x: x * k\nf = make(VALUE)",
    "default": "def f(x, k=VALUE): return x * k",
    "keyword": "def f(x, *, k=VALUE): return x * k",
    "helper": "def g(x): return x * VALUE\ndef f(x): return [g(one) for one in x]",
    "recursion": "def g(x): return f(x) if x else VALUE\ndef f(x): return g(x - 1)",
    "array": "import numpy as np\nk = np.zeros(9999); k[5000] = VALUE\nf = lambda x: x * k",
    "set": "k = {'a', 'b', 'c', VALUE}\nf = lambda x: x in k or x in {'d', 'e', 'f'}",
    "circle": "k = {'v': VALUE}; k['self'] = k\nf = lambda x: k['v']",
    "partial": "import functools, operator\nf = functools.partial(operator.mul, VALUE)",
    "cache": "import functools\n@functools.cache\ndef g(): return VALUE\nf = lambda x: g()",
    "decorator": "import contextlib\n@contextlib.contextmanager\ndef g(): yield VALUE\nf = lambda x: g()",
    "instance": "class F:\n def __init__(s, k): s.k = k\n def __call__(s, x): return s.k\nf = F(VALUE)",
    "method": "class F:\n def g(s): return VALUE\n def h(s, x): return s.g()\nf = F().h",
    "static": "class F:\n @staticmethod\n def g(): return VALUE\nf = lambda x: F.g()",
    "property": "class B:\n k = property(lambda s: VALUE)\nclass F(B): __slots__ = ('a',)\nf = lambda x: F().k",
    "dataclass": "import dataclasses\n@dataclasses.dataclass\nclass C: k: int = 0\nc = C(VALUE)\nf = lambda x: c.k",
    "tuple": "import typing\nclass C(typing.NamedTuple): k: int\nc = C(VALUE)\nf = lambda x: c.k",
    "enum": "import enum\nclass E(enum.Enum): A = VALUE\nf = lambda x: E.A.value",
    "library's": "import argparse, logging, pathlib, re\nlog = logging.getLogger('a')\n"
    "a = argparse.Namespace(p=pathlib.Path('VALUE'), r=re.compile('a'))\nf = lambda x: log.info(a)",
    "module": "import settings\nsettings.SCALE = VALUE\nf = lambda x: settings.SCALE",
    "module's helper": "import settings\nsettings.SCALE = VALUE\nf = lambda x: settings.scaled(x)",
    "inner import": "import settings\nsettings.SCALE = VALUE\ndef f(x):\n from settings import SCALE\n return SCALE",
}
PRINT_ALL = """
import sys, types
from robo_datasets.core.fingerprint import Fingerprint
from tests.core.test_fingerprint import PROGRAMS
for program in PROGRAMS.values():
    sys.modules["cell"] = cell = types.ModuleType("cell")
    exec("\\n" * int(sys.argv[2]) + program.replace("VALUE", sys.argv[1]), vars(cell))
    print(Fingerprint(cell.f))
"""


@pytest.fixture(scope="module")
def fingerprints(tmp_path_factory):
    """By program: twice with one value, on other lines and with other hashes of texts, and once with another."""
    folder = tmp_path_factory.mktemp("modules")
    (folder / "settings.py").write_text("SCALE = 0\ndef scaled(x): return x * SCALE\n")

    def run(value, seed):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path]), "PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, "-c", PRINT_ALL, value, seed], env=environment).split()

    return dict(zip(PROGRAMS, zip(run("2", "1"), run("2", "7"), run("3", "1"), strict=True), strict=True))


@pytest.mark.cases(8)
@pytest.mark.parametrize("name", PROGRAMS)
def test_it_follows_the_value_and_not_the_process(name, fingerprints):
    first, again, changed = fingerprints[name]
    assert first == again != changed


def test_what_cannot_be_looked_into_is_never_taken_for_the_same():
    numbers = (number for number in range(3))
    assert str(Fingerprint(lambda: next(numbers))) != str(Fingerprint(lambda: next(numbers)))
