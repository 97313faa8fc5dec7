"""Writes files so that a failure never damages what was there."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from riskdsl._diagnostics import mistake

# What `kill`, a scheduler and a closed terminal send. Left alone, they end Python without running any `finally`.
_ENDING_SIGNALS = [kind for kind in signal.Signals if kind.name in ("SIGTERM", "SIGHUP")]
_scratch_files: set[Path] = set()


def _remove_scratch_and_end(number: int, _frame: object) -> None:
    for file in list(_scratch_files):
        with suppress(OSError):
            file.unlink()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


@contextmanager
def removed_on_termination(scratch: Path) -> Iterator[None]:
    """Removes the file if a signal ends the process within the block. A host's own handlers are left as they are."""
    may_handle = threading.current_thread() is threading.main_thread()
    taken = [ending for ending in _ENDING_SIGNALS if may_handle and signal.getsignal(ending) == signal.SIG_DFL]
    _scratch_files.add(scratch)
    for kind in taken:
        signal.signal(kind, _remove_scratch_and_end)
    try:
        yield
    finally:
        _scratch_files.discard(scratch)
        with suppress(ValueError):  # a generator may be closed on another thread, which cannot set handlers
            for kind in taken:
                signal.signal(kind, signal.SIG_DFL)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A scratch path, which takes the place of `path` in one step once the block has ended well."""
    try:
        if Path(path).is_char_device() or Path(path).is_fifo():
            yield Path(path)
            return
        target = Path(path).resolve()
        scratch = target.with_name(f".{target.stem[:100]}.{secrets.token_hex(4)}{target.suffix}")
        with removed_on_termination(scratch):
            try:
                scratch.touch(exist_ok=False)
                yield scratch
                with scratch.open("rb+") as file:
                    os.fsync(file.fileno())
                if target.is_file():
                    shutil.copymode(target, scratch)
                scratch.replace(target)
            finally:
                with suppress(OSError):
                    scratch.unlink()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise mistake("unwritable", f"{path} cannot be written: {error.strerror or error}") from None


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def read_text(path: str | os.PathLike[str], most_bytes: int) -> str:
    try:
        with Path(path).open("rb") as file:
            return text_of(file, str(path), most_bytes)
    except FileNotFoundError:
        raise mistake("no-file", f"there is no file {path}") from None
    except OSError as error:
        raise mistake("no-file", f"{path} cannot be read: {error.strerror}") from None


def text_of(file: IO[str] | IO[bytes], name: str, most_bytes: int) -> str:
    """At most `most_bytes` of an open UTF-8 file; a longer one is refused."""
    try:
        content = file.read(most_bytes + 1)
        if len(content) > most_bytes:
            raise mistake("limit", f"{name} is larger than {most_bytes:,} bytes", hint="is it the right file?")
        return content.removeprefix("\ufeff") if isinstance(content, str) else content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise mistake("encoding", f"line {line} of {name} is not UTF-8 text", hint="save it as UTF-8") from None
