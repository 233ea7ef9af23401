"""The few of Jupyter's magics that scripts rely on."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
import time

from . import execution, imports, streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, Callable

_REFERENCE = re.compile(r"(?<![${])\{(?P<expression>(?P<head>[^\W\d]\w*)[^{}]*)\}|(?<![$\\])\$(?P<name>[^\W\d]\w*)")


class UsageError(Exception):
    """A magic is unknown, or was given the wrong arguments."""

    __module__ = "builtins"  # So that a traceback gives its bare name.


def check(name: str) -> None:
    if name not in _MAGICS:
        known = ", ".join(known for known in _MAGICS if known.startswith("%"))
        raise UsageError(f"the magic {name} is not supported; these are: !command, {known}")


def call(name: str, *arguments: str) -> object:
    return _MAGICS[name](sys._getframe(1), *arguments)


def _expand(caller: FrameType, text: str) -> str:
    """Fill in $name and {name...} where the name is the cell's. The rest, such as awk's braces, is the shell's."""
    variables = {**caller.f_globals, **caller.f_locals}

    def fill(reference: re.Match[str]) -> str:
        if (reference["name"] or reference["head"]) in variables:
            try:
                return str(eval(reference["name"] or reference["expression"], variables))
            except Exception:
                pass
        return reference[0]

    return _REFERENCE.sub(fill, text)


def _run(argv: list[str], **options: Any) -> subprocess.CompletedProcess[str]:
    streams.flush()
    try:
        return subprocess.run(argv, **options)
    except BaseException as error:
        raise error.with_traceback(None)  # The frames of subprocess would only hide the cell's.
    finally:
        imports.forget_listings()


def _in_shell(caller: FrameType, command: str) -> list[str]:
    return [shutil.which("bash") or "/bin/sh", "-c", _expand(caller, command)]


def _shell(caller: FrameType, command: str) -> None:
    _run(_in_shell(caller, command))


def _shell_lines(caller: FrameType, command: str) -> list[str]:
    done = _run(
        _in_shell(caller, command), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", errors="replace"
    )
    return done.stdout.splitlines()


def _script(shell: str) -> Callable[[FrameType, str, str], None]:
    def run(caller: FrameType, arguments: str, body: str) -> None:
        if status := _run([shell, *shlex.split(arguments), "-c", body]).returncode:
            raise subprocess.CalledProcessError(status, "%%" + shell)

    return run


def _pip(caller: FrameType, arguments: str) -> None:
    # As with -m, but without the working directory on the path, where a json.py would break pip.
    launch = "import sys;sys.path=[p for p in sys.path if p];import runpy;runpy.run_module('pip',None,'__main__',True)"
    _shell(caller, f"{shlex.quote(sys.executable)} -c {shlex.quote(launch)} {arguments}")


def _matplotlib(caller: FrameType, arguments: str) -> None:
    if arguments.partition("#")[0].strip().lower() not in ("", "inline", "agg"):
        raise UsageError(f"%matplotlib {arguments} is not supported; figures are always inline")


def _path(caller: FrameType, text: str) -> str:
    return os.path.expanduser(" ".join(shlex.split(_expand(caller, text), comments=True)))


def _cd(caller: FrameType, arguments: str) -> None:
    os.chdir(_path(caller, arguments or "~"))
    print(os.getcwd())


def _pwd(caller: FrameType, arguments: str) -> str:
    return os.getcwd()


def _env(caller: FrameType, arguments: str) -> object:
    if not arguments:
        return dict(os.environ)
    name, *value = re.split(r"\s*=\s*|\s+", _expand(caller, arguments), maxsplit=1)
    if value:
        os.environ[name] = value[0]
        print(f"env: {name}={value[0]}")
        return None
    if name not in os.environ:
        raise UsageError(f"the environment has no {name}")
    return os.environ[name]


def _time(caller: FrameType, code: str) -> object:
    # Blank lines put the code at its own line of the cell.
    source = "\n" * (caller.f_lineno - 1) + code
    wall, processor = time.perf_counter(), time.process_time()
    value = execution.evaluate(source, caller.f_code.co_filename, caller.f_locals)
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    print(f"CPU times: total: {_duration(processor)}\nWall time: {_duration(wall)}")
    return value


def _time_cell(caller: FrameType, arguments: str, body: str) -> object:
    if arguments:
        raise UsageError("%%time takes no arguments; put the code on the lines below it")
    return _time(caller, "\n" + body)


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.2f} ms"


def _write_file(caller: FrameType, arguments: str, body: str) -> None:
    option, _, rest = arguments.partition(" ")
    append = option in ("-a", "--append")
    path = _path(caller, rest if append else arguments)
    if not path:
        raise UsageError("%%writefile needs the name of a file")
    with open(path, "a" if append else "w", encoding="utf-8") as file:
        file.write(body if body.endswith("\n") or not body else body + "\n")
    print("Appending to" if append else "Writing", path)


_MAGICS: dict[str, Callable[..., object]] = {
    "!": _shell,
    "=!": _shell_lines,
    "%cd": _cd,
    "%env": _env,
    "%matplotlib": _matplotlib,
    "%pip": _pip,
    "%pwd": _pwd,
    "%time": _time,
    "%%bash": _script("bash"),
    "%%sh": _script("sh"),
    "%%time": _time_cell,
    "%%writefile": _write_file,
}
