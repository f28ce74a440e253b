"""A digest of users' functions and of everything that they use, which is the same in every process.

It cannot see the files or the arguments that a function reads, so no episode is reused on its word: functions are run
again for that. It refuses an `--append` with other code, where the old recordings are gone and nothing else can tell.

A pickle will not do: it has only the name of a function that can be imported, and its bytes vary from run to run.
"""

import copyreg
import dis
import hashlib
import importlib
import importlib.util
import inspect
import linecache
import os
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_PLAIN = (type(None), bool, int, float, complex, str, type(...), range)
_OWN_FOLDER = str(Path(__file__).parents[1]) + os.sep
# What Python itself keeps in a class, and what says where it was written.
_NOT_BEHAVIOUR = {"__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__slotnames__", "_abc_impl"}
_NOT_BEHAVIOUR |= {"__annotations__", "__dataclass_fields__", "__dataclass_params__", "__orig_bases__"}


@cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return (*(folder + os.sep for folder in folders), _OWN_FOLDER, "<frozen ")


def is_users_file(file: str) -> bool:
    """Whether the file is outside the installed libraries, as a script, a notebook's cell or a checkout is."""
    return not file.startswith(_library_folders())


def is_users_module(name: str | None) -> bool:
    module = sys.modules.get(name or "")
    if module is None or name == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return is_users_file(file) if file else name not in sys.builtin_module_names and not hasattr(module, "__path__")


@cache
def _library_version(name: str) -> tuple[str, ...]:
    """A library's version, and a digest of the module. Ours is left out, so that an upgrade refuses no `--append`."""
    package = name.partition(".")[0]
    if package == "robo_datasets" or package in sys.stdlib_module_names:
        return ()
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    source = hashlib.blake2b(Path(file).read_bytes()).hexdigest() if file.endswith(".py") else ""
    return str(getattr(sys.modules.get(package), "__version__", "")), source


def _all_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _all_code(constant)


class Fingerprint:
    """Walks from some values through the code, closures, globals and attributes that they lead to.

    Attributes:
        module_values: What they take from users' modules, by module and name.
        lines: The file and the text of their lines, by function and line number.
    """

    def __init__(self, *values: object) -> None:
        self.module_values: dict[tuple[str, str], object] = {}
        self.lines: dict[tuple[str, int], tuple[str, str]] = {}
        self._digest = hashlib.blake2b(digest_size=16)
        self._open: dict[int, int] = {}  # the depth of each value that is being walked, for those that hold themselves
        self._seen: dict[int, int] = {}  # the number of each function and class
        self._modules: dict[str, ModuleType] = {}
        self._names: set[str] = set()  # all that the code mentions, any of which may be a module's attribute
        try:
            self._add(values)
            self._add_module_values()
        except RecursionError:
            self._add_unknown()

    def __str__(self) -> str:
        return self._digest.hexdigest()

    def _write(self, *words: object) -> None:
        self._digest.update(repr(words).encode(errors="backslashreplace"))

    def _add_unknown(self) -> None:
        """A value that cannot be looked into never counts as the same."""
        self._write(os.urandom(16))

    def _add(self, value: object) -> None:
        if type(value) in _PLAIN:
            self._write(value)
        elif type(value) in (bytes, bytearray):
            self._write(hashlib.blake2b(value).digest())  # type: ignore[arg-type]
        elif id(value) in self._open:
            self._write("above", self._open[id(value)])
        else:
            self._open[id(value)] = len(self._open)
            self._add_composite(value)
            del self._open[id(value)]

    def _add_composite(self, value: Any) -> None:
        if type(value) in (list, tuple, dict):
            self._write(type(value).__name__, len(value))
            for item in value.items() if isinstance(value, dict) else value:
                self._add(item)
        elif isinstance(value, set | frozenset):  # whose order differs between processes
            self._write("set", sorted(repr(one) if type(one) in _PLAIN else str(Fingerprint(one)) for one in value))
        elif type(value) is np.ndarray and value.dtype != object:
            self._write(value.dtype.descr, value.shape, hashlib.blake2b(value.tobytes()).digest())
        elif isinstance(value, ModuleType):
            self._add_module(value)
        elif isinstance(value, FunctionType | type):
            self._add_definition(value)
        elif isinstance(value, CodeType):
            self._add((value.co_code, value.co_consts, value.co_names, value.co_exceptiontable, value.co_flags))
            self._add((value.co_argcount, value.co_kwonlyargcount, value.co_varnames))
        elif isinstance(value, property):
            self._add((value.fget, value.fset))
        elif inspect.ismethod(value):
            self._add((value.__func__, value.__self__))
        elif inspect.isdatadescriptor(value) and type(value).__module__ in ("builtins", "collections", "_collections"):
            self._write("slot")
        elif isinstance(value, cached_property):
            self._add(value.func)
        elif inspect.getattr_static(value, "__wrapped__", None):  # such as by `staticmethod` or `lru_cache`
            self._add(value.__wrapped__)
        else:
            self._add_instance(value)

    def _add_instance(self, value: Any) -> None:
        """Adds what pickle would store of the value."""
        if type(value).__module__.partition(".")[0] in ("_thread", "_io", "logging", "tqdm"):
            self._write(type(value).__name__)  # it says nothing of the result
            return
        try:
            reduce = copyreg.dispatch_table.get(type(value))
            parts = reduce(value) if reduce else value.__reduce_ex__(4)
        except (TypeError, ValueError, RuntimeError, NotImplementedError, pickle.PicklingError):
            self._add_unknown()
            return
        if isinstance(parts, str):
            self._write(getattr(value, "__module__", None), parts)
        else:
            self._add([list(part) if isinstance(part, Iterator) else part for part in parts])

    def _add_module(self, module: ModuleType) -> None:
        if is_users_module(module.__name__):
            self._modules[module.__name__] = module
            self._write("module", module.__name__)
        else:
            self._write("library", module.__name__, _library_version(module.__name__))

    def _add_definition(self, value: FunctionType | type) -> None:
        if id(value) in self._seen:
            self._write("as before", self._seen[id(value)])
            return
        self._seen[id(value)] = len(self._seen)
        if isinstance(value, FunctionType) and is_users_file(value.__code__.co_filename):
            self._add_function(value)
        elif isinstance(value, type) and is_users_module(value.__module__):
            self._add_class(value)
        else:
            self._add_library_definition(value)

    def _add_library_definition(self, value: FunctionType | type) -> None:
        is_ours = (value.__module__ or "").startswith("robo_datasets")
        self._write(value.__qualname__, "" if is_ours else value.__module__, _library_version(value.__module__ or ""))
        if isinstance(value, FunctionType):  # a library's decorator or factory holds what it was given
            self._add(_closure_of(value))

    def _add_class(self, value: type) -> None:
        members = {name: member for name, member in vars(value).items() if name not in _NOT_BEHAVIOUR}
        self._add((value.__name__, value.__bases__, sorted(members.items(), key=lambda member: member[0])))

    def _add_function(self, function: FunctionType) -> None:
        self._add((function.__code__, function.__defaults__, function.__kwdefaults__, _closure_of(function)))
        self._add({name: value for name, value in vars(function).items() if not name.startswith("__")})
        module = function.__globals__.get("__name__", "")
        for code in _all_code(function.__code__):
            self._names.update(code.co_names)
            self._names.update(constant for constant in code.co_consts if isinstance(constant, str))  # for `getattr`
            for _, _, line in code.co_lines():
                if line:
                    text = linecache.getline(code.co_filename, line).strip()
                    self.lines[f"{module}.{code.co_qualname}", line] = code.co_filename, text
            for instruction in dis.get_instructions(code):
                name = instruction.argval
                if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in function.__globals__:
                    self._add_global(module, name, function.__globals__[name])
                elif instruction.opname == "IMPORT_NAME":
                    self._add_import(name, function.__globals__.get("__package__"))

    def _add_global(self, module: str, name: str, value: object) -> None:
        self._add((name, value))
        if module != "__main__" and not isinstance(value, ModuleType):
            self.module_values[module, name] = value

    def _add_import(self, name: str, package: str | None) -> None:
        """Adds a module that a function imports when it runs. Only the user's own modules are imported for that."""
        for module in (name, f"{package}.{name}".rstrip(".")) if package else (name,):
            with suppress(ImportError, ValueError):
                spec = importlib.util.find_spec(module.partition(".")[0])
                if spec and (not spec.origin or (spec.has_location and is_users_file(spec.origin))):
                    self._add(importlib.import_module(module))

    def _add_module_values(self) -> None:
        """Adds the attributes of users' modules that the code mentions. Each may lead to further modules."""
        done: set[tuple[str, str]] = set()
        while waiting := sorted(
            {(module, name) for module, found in self._modules.items() for name in self._names & vars(found).keys()}
            - done
        ):
            done.update(waiting)
            for module, name in waiting:
                if not name.startswith("__"):
                    self._add_global(module, name, vars(self._modules[module])[name])


def _closure_of(function: FunctionType) -> list[object]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            values.append(cell.cell_contents)
    return values
