"""Where to keep what can be rebuilt: compiled kernels and tables, and indexes."""

import os
import pickle
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import cast

import platformdirs
from xxhash import xxh3_128, xxh3_128_digest

_CHECKSUM_BYTES = 16


def cache_folder() -> Path:
    return Path(os.environ.get("NEARWISE_CACHE_DIR") or platformdirs.user_cache_dir("nearwise"))


def private_folder(name: str) -> Path:
    """For the user's data, and what is mapped unchecked. Nobody else may read or write it."""
    folder = cache_folder() / f"{name}-{os.getuid()}"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    about = folder.lstat()
    if about.st_uid != os.getuid() or not stat.S_ISDIR(about.st_mode) or about.st_mode & 0o077:
        raise PermissionError(f"{folder} is not private")
    return folder


def read_checked(path: Path) -> bytes | None:
    """What `write_checked` wrote, or None if it is missing or damaged."""
    try:
        return checked_body(path.read_bytes())
    except OSError:
        return None


def checked_body[Content: (bytes, memoryview)](content: Content) -> Content | None:
    """The same, from the file's content."""
    checksum, body = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return body if checksum == xxh3_128_digest(body) else None


def write_checked(path: Path, body: bytes) -> None:
    """The file appears whole. A cache that is read-only or full only slows the next start."""
    draft = path.with_name(f"{os.urandom(16).hex()}.tmp")
    with suppress(OSError):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(xxh3_128_digest(body) + body)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def built_once[T](path: Path, build: Callable[[], T]) -> T:
    """The path must name all that the result depends on."""
    if pickled := read_checked(path):
        return cast(T, pickle.loads(pickled))
    built = build()
    write_checked(path, pickle.dumps(built, pickle.HIGHEST_PROTOCOL))
    return built


@cache
def sources_version(*packages: str) -> str:
    """Changes with any file of these packages of the server, or else of all of them."""
    digest = xxh3_128()
    for path in source_files(*packages):
        digest.update(f"\0{path.name}\0".encode() + path.read_bytes())
    return digest.hexdigest()


def source_files(*packages: str) -> Iterator[Path]:
    for package in packages or [""]:
        for folder, inner, names in os.walk(Path(__file__).parent / package):
            inner[:] = sorted(set(inner) - {"__pycache__"})
            yield from (Path(folder, name) for name in sorted(names))


@cache
def libraries_version() -> str:
    """Changes with the version of Python or of any library. Reading their metadata is slower."""
    names = sorted(found.name for folder in sys.path for found in Path(folder).glob("*-info"))
    return xxh3_128(repr((sys.version, names)).encode()).hexdigest()
