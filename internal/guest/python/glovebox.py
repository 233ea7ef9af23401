"""Call Glovebox's tools from a script in a sandbox.

    import glovebox

    glovebox.write_text("report.md", "# Sales")
    print(glovebox.export("report.md")["artifact_id"])

A command may make 64 calls, of 64 KiB each. Any thread or process of the
command may make them. A call that fails raises ToolError.
"""

# This file runs on Python 3.7 and later, and needs only the standard library.

from __future__ import annotations

import json
import os
import socket

__all__ = ["ToolError", "call", "export", "list_files", "read_artifact", "read_text", "write_text"]

# Python 3.7 has no TypedDict, and importing typing is slow.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Mapping, TypedDict, Union

    Path = Union[str, os.PathLike[str]]

    class Entry(TypedDict):
        path: str
        kind: str
        size_bytes: int

    class Listing(TypedDict):
        entries: list[Entry]
        truncated: bool

    class Written(TypedDict):
        path: str
        size_bytes: int
        sha256: str

    class Exported(TypedDict):
        artifact_id: str
        sha256: str
        size_bytes: int
        media_type: str
        filename: str

    class _OptionalInWindow(TypedDict, total=False):
        base64: str
        next_offset: int

    class Window(_OptionalInWindow):
        artifact_id: str
        text: str
        offset: int
        size_bytes: int


class ToolError(Exception):
    """A call was refused or failed. The code is for programs, the message for people."""

    def __init__(self, code: str, message: str) -> None:
        # With both, so that it survives pickling between processes.
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def call(name: str, arguments: Mapping[str, Any] | None = None, **more: Any) -> Any:
    """Call a tool, and return its result. Keywords add to the arguments.

    It waits for as long as the tool takes, which includes an approval.
    """
    try:
        path, token = os.environ["GLOVEBOX_BRIDGE_SOCKET"], os.environ["GLOVEBOX_BRIDGE_TOKEN"]
    except KeyError as missing:
        raise ToolError(
            "BridgeUnavailable", f"{missing} is not set; run the command with the bridge, and pass its environment on"
        ) from None
    request = {"token": token, "call": name, "arguments": {**(arguments or {}), **more}}
    line = json.dumps(request, ensure_ascii=False, allow_nan=False, separators=(",", ":")) + "\n"
    # A lone surrogate becomes its JSON escape, which the bridge refuses with a reason.
    answer = json.loads(_exchange(path, line.encode("utf-8", "backslashreplace")))
    if "error" in answer:
        raise ToolError(answer["error"]["code"], answer["error"]["message"])
    return answer["result"]


def _exchange(path: str, request: bytes) -> bytes:
    # Each call has its own connection, so threads and forks share nothing.
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM) as bridge:
            bridge.settimeout(None)  # Whatever default the script has set.
            bridge.connect(path)
            bridge.sendall(request)
            bridge.shutdown(socket.SHUT_WR)
            with bridge.makefile("rb") as answers:
                answer = answers.readline()
    except OSError as error:
        # Such as the TimeoutError that a script's own alarm raises.
        if error.errno is None:
            raise
        raise ToolError(
            "BridgeUnavailable", f"can't reach the bridge ({error}); it lasts only as long as its command"
        ) from error
    if not answer.endswith(b"\n"):
        raise ToolError("BridgeUnavailable", "the bridge closed before it answered; the call may have run")
    return answer


def _call(name: str, **arguments: object) -> Any:
    """Call a built-in tool, leaving out the arguments that are None."""
    return call(name, {
        key: os.fspath(value) if isinstance(value, os.PathLike) else value
        for key, value in arguments.items() if value is not None
    })


def read_text(path: Path) -> str:
    """Return the whole of a UTF-8 file in the workspace. A long one takes several calls."""
    parts = [_call("workspace.read_text", path=path)]
    while parts[-1].get("next_offset") is not None:
        parts.append(_call("workspace.read_text", path=path, offset=parts[-1]["next_offset"]))
    return "".join(part["text"] for part in parts)


def list_files(path: Path | None = None, *, recursive: bool = False) -> Listing:
    """List a directory of the workspace, or its root: {entries, truncated}."""
    listing: Listing = _call("workspace.list_files", path=path, recursive=recursive or None)
    return listing


def write_text(path: Path, text: str, *, executable: bool = False) -> Written:
    """Write a file in the workspace: {path, size_bytes, sha256}."""
    written: Written = _call("workspace.write_text", path=path, text=text, executable=executable or None)
    return written


def export(
    path: Path | None = None, *, text: str | None = None, filename: str | None = None, media_type: str | None = None
) -> Exported:
    """Keep a workspace file, or else text, as an artifact: {artifact_id, sha256, size_bytes, media_type, filename}."""
    exported: Exported = _call("artifact.export", path=path, text=text, filename=filename, media_type=media_type)
    return exported


def read_artifact(artifact_id: str, *, offset: int | None = None, length: int | None = None) -> Window:
    """Read a window of an artifact: {artifact_id, text, base64?, offset, next_offset?, size_bytes}."""
    window: Window = _call("artifact.read", artifact_id=artifact_id, offset=offset, length=length)
    return window
