"""Runs one call of the skill in the current folder.

The arguments come on standard input. The outcome goes to a file in the folder that
the first argument names, so nothing that the skill prints can corrupt it.
"""

import sys

# The working folder comes first on the path, where a skill's own `json.py` would
# take the place of the modules that this runner needs.
if "" in sys.path:
    sys.path.remove("")

import enum
import importlib.util
import json
import math
import os
import traceback
from collections.abc import Callable, Iterable, Mapping
from typing import Any

# By class name, so that nothing has to be imported to recognize its errors. Earlier
# rows win, because a certificate error is a ValueError and an OSError too.
CODES = (
    ("ERROR_SSL_CERTIFICATE", ("SSLError", "CertificateError")),
    ("ERROR_NETWORK_TIMEOUT", ("TimeoutError", "Timeout", "TimeoutException")),
    ("ERROR_SKILL_TIMEOUT", ("TimeoutExpired",)),
    ("ERROR_NETWORK_UNREACHABLE", ("ConnectionError", "ConnectError", "gaierror")),
    ("ERROR_NOT_FOUND", ("FileNotFoundError",)),
    ("ERROR_PERMISSION_DENIED", ("PermissionError",)),
    ("ERROR_MISSING_REQUIREMENT", ("ModuleNotFoundError",)),
    ("ERROR_INVALID_INPUT", ("ValueError",)),
)


def code_of(error: BaseException) -> str:
    """The exception's own code, or else the one for its class."""
    own = getattr(error, "code", None)
    if isinstance(own, str) and own and not isinstance(error, SystemExit):
        return own
    # urllib wraps the error that says what went wrong.
    reason = getattr(error, "reason", None)
    cause = reason if isinstance(reason, BaseException) else error
    names = {kind.__name__ for kind in type(cause).__mro__}
    matches = (code for code, kinds in CODES if names.intersection(kinds))
    return next(matches, "ERROR_SKILL_FAILED")


def failure(error: BaseException, code: str) -> dict[str, Any]:
    """The error object, with the last place in the skill's own files."""
    own = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename.startswith(os.getcwd()) and ".venv" not in frame.filename
    ]
    message = f"{type(error).__name__}: {error}"
    if own and code == "ERROR_SKILL_FAILED":
        message += f" (in {os.path.basename(own[-1].filename)}, {own[-1].name})"
    return {"error": {"code": code, "message": message}}


class ImportGuard:
    """Refuses any module that lies where a model can write.

    An editable install can put the workspace on the path, and Python imports
    `sitecustomize` from wherever it finds one.
    """

    def __init__(self, exposure: list[tuple[str, bool]]) -> None:
        # The longest path comes first, and of two that are equal the later.
        self.exposure = sorted(exposure, key=lambda row: len(row[0]))[::-1]

    def is_exposed(self, path: str) -> bool:
        """Whether a model can write the file at `path`."""
        real = os.path.realpath(path) + os.sep
        fitting = (flag for at, flag in self.exposure if real.startswith(at + os.sep))
        return next(fitting, False)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """What the other finders find, unless that is exposed."""
        for finder in sys.meta_path:
            if finder is self or not hasattr(finder, "find_spec"):
                continue
            spec = finder.find_spec(name, path, target)
            if spec is None:
                continue
            if spec.has_location and spec.origin and self.is_exposed(spec.origin):
                message = f"a model can change {spec.origin}, so it is not imported"
                raise ImportError(message, name=name)
            return spec
        return None


def guard_imports(exposure_file: str) -> None:
    """Loads the installed packages, which Python was told not to do as it started."""
    with open(exposure_file, "rb") as file:
        sys.meta_path.insert(0, ImportGuard(json.load(file)))
    import site

    site.main()


def entry_point() -> Callable[..., Any]:
    """The function `execute`, or that method of the one class that has it."""
    sys.path.insert(0, os.getcwd())
    spec = importlib.util.spec_from_file_location("skill", os.path.abspath("skill.py"))
    if spec is None or spec.loader is None:
        raise ImportError("skill.py cannot be loaded")
    module = sys.modules["skill"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    function = getattr(module, "execute", None)
    if callable(function):
        return function  # type: ignore[no-any-return]
    classes = {
        kind
        for kind in vars(module).values()
        if isinstance(kind, type)
        and kind.__module__ == "skill"
        and hasattr(kind, "execute")
    }
    leaves = [kind for kind in classes if not classes & set(kind.__subclasses__())]
    if len(leaves) != 1:
        raise TypeError("skill.py needs a function `execute`, or one class with it")
    return leaves[0]().execute  # type: ignore[no-any-return]


def plain(value: Any) -> Any:
    """What JSON can hold of the values that Python code commonly returns."""
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        if math.isinf(value):
            return "Infinity" if value > 0 else "-Infinity"
        return None if math.isnan(value) else value
    if isinstance(value, Mapping):
        fields = {plain_key(key): plain(item) for key, item in value.items()}
        if len(fields) < len(value):
            raise TypeError("two keys of a dict are the same as JSON")
        return fields
    if isinstance(value, (set, frozenset)):
        value = sorted(value, key=repr)
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return plain(simpler(value))


def plain_key(key: object) -> str:
    """A key as the text that JSON needs."""
    key = plain(key)
    return key if isinstance(key, str) else json.dumps(key)


def simpler(value: Any) -> Any:
    """An object of some other class, one step nearer to JSON."""
    kind = type(value).__name__
    # These are pandas' marks for a missing value.
    if kind in ("NAType", "NaTType"):
        return None
    if kind in ("Decimal", "Fraction", "UUID", "complex", "timedelta", "Timedelta"):
        return str(value)
    if kind == "DataFrame" and hasattr(value, "reset_index"):
        has_labels = type(value.index).__name__ != "RangeIndex"
        return (value.reset_index() if has_labels else value).to_dict("records")
    if isinstance(value, (bytes, bytearray)):
        return value.decode()
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    for method in ("isoformat", "model_dump", "tolist", "__fspath__"):
        if hasattr(value, method):
            return getattr(value, method)()
    # A generator has yet to do its work, and may never end.
    if isinstance(value, Iterable) and hasattr(value, "__len__"):
        return list(value)
    raise TypeError(f"JSON cannot hold a {kind}")


def encode(value: object) -> bytes:
    """UTF-8 JSON. A lone surrogate, as in an undecodable file name, is replaced."""
    return json.dumps(plain(value), ensure_ascii=False).encode(errors="replace")


def read_supplied(name: str) -> Any:
    """The value of a parameter that the SDK supplies."""
    with open(os.environ[f"AUTOCLAW_{name.upper()}"], "rb") as file:
        return json.load(file)


def call(arguments: dict[str, Any], supplied: list[str]) -> bytes:
    """The outcome of the call. If it succeeds, the state file is up to date."""
    try:
        execute = entry_point()
    except BaseException as error:
        missing = isinstance(error, ModuleNotFoundError)
        code = "ERROR_MISSING_REQUIREMENT" if missing else "ERROR_SKILL_FAILED"
        return encode(failure(error, code))
    import inspect

    parameters = inspect.signature(execute).parameters
    wanted = [name for name in supplied if name in parameters]
    if "tenant_state" in wanted and "AUTOCLAW_TENANT_STATE" not in os.environ:
        message = "skill.yaml has to list the keys to read, as `tenant_state: [KEY]`"
        return encode({"error": {"code": "ERROR_CONFIG", "message": message}})
    arguments.update({name: read_supplied(name) for name in wanted})
    state = arguments["state"] if "state" in wanted else None
    try:
        result = execute(**arguments)
        if inspect.iscoroutine(result):
            import asyncio

            result = asyncio.run(result)
    except BaseException as error:
        return encode(failure(error, code_of(error)))
    try:
        if state is not None:
            saved = encode(state)
            with open(os.environ["AUTOCLAW_STATE"], "wb") as out:
                out.write(saved)
        return encode({"result": result})
    except Exception as error:
        return encode({"unusable": f"its result or state is of no use: {error}"})


def main() -> None:
    """Runs the call that standard input describes."""
    folder, supplied = sys.argv[1], sys.argv[2].split(",")
    if sys.flags.no_site:
        guard_imports(os.path.join(folder, "exposure.json"))
    sys.argv = ["skill.py"]
    arguments = json.load(sys.stdin.buffer)
    outcome = call(arguments, supplied)
    with open(os.path.join(folder, "outcome.json"), "wb") as file:
        file.write(outcome)


main()
