"""Files at local paths or fsspec URLs. Object stores cannot rename or lock, so nothing here needs either."""

import errno
import glob
import os
import posixpath
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from geoweed.errors import GeoweedError, StorageError

type Location = str | os.PathLike[str]

DRAFT_SUFFIX = ".part"
_SHAPEFILE = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_URL_SECRETS = re.compile(r"(?<=://)[^/\s@]*@|(?<=[\w/])\?[\w%.-]+=[^\s'\"]*")


def _text(location: Location) -> str:
    if not isinstance(location, str | os.PathLike):
        raise GeoweedError(f"a path or URL is needed in place of the {type(location).__name__}: save it to a file")
    return os.fspath(location)


def is_url(location: Location) -> bool:
    return "://" in _text(location)


def absolute(location: Location) -> str:
    """A form that means the same file on a worker with another working folder."""
    text = _text(location).removeprefix("file://")
    return text.rstrip("/") if is_url(text) else os.path.abspath(os.path.expanduser(text))


def resolved(location: Location) -> str:
    """The same for every link to one file."""
    return absolute(location) if is_url(location) else os.path.realpath(absolute(location))


def redact(text: Location) -> str:
    """Drop passwords and signatures from any URLs in the text."""
    text = _text(text)
    return _URL_SECRETS.sub("", text) if is_url(text) else text


def joined(folder: str, relative: str) -> str:
    """With `.` and `..` resolved, in a URL too."""
    scheme, mark, path = folder.rpartition("://")
    return scheme + mark + posixpath.normpath(f"{path}/{relative}")


def name_of(location: Location) -> str:
    return re.split(r"[/\\]", redact(location).rstrip("/"))[-1]


def split(location: Location) -> tuple[str, str]:
    """The folder that holds a file, and its name."""
    return (posixpath if is_url(location) else os.path).split(absolute(location))


def filesystem(location: Location) -> tuple[Any, str]:
    if not is_url(location):
        return LocalFileSystem(), absolute(location)
    try:
        # Other processes write to the same store, so a remembered listing would be wrong.
        store, path = fsspec.core.url_to_fs(os.fspath(location), use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise GeoweedError(f"cannot open {redact(location)}: {error}") from None
    return store, path


@contextmanager
def explained(action: str, location: Location) -> Iterator[None]:
    """Turn whatever a store raises into one of geoweed's errors."""
    try:
        yield
    except GeoweedError:
        raise
    except FileNotFoundError as error:
        missing = "bucket" if "bucket does not exist" in str(error) else "file or folder"
        raise GeoweedError(f"cannot {action} {redact(location)}: no such {missing}") from error
    except Exception as error:
        if not is_url(location) and not isinstance(error, OSError):
            raise
        lasting = isinstance(error, PermissionError) or getattr(error, "errno", None) == errno.ENOSPC
        kind = StorageError if is_url(location) and not lasting else GeoweedError
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise kind(redact(f"cannot {action} {os.fspath(location)}: {reason}")) from None


def exists(location: Location) -> bool:
    return info(location) is not None


def info(location: Location) -> dict[str, Any] | None:
    store, path = filesystem(location)
    with explained("read", location):
        try:
            return dict(store.info(path if is_url(location) else os.path.realpath(path)))
        except FileNotFoundError, NotADirectoryError:
            return None


def is_folder(location: Location) -> bool:
    return (info(location) or {}).get("type") == "directory"


def version_of(location: Location) -> str:
    """Text that changes whenever the file does."""
    details = info(location)
    if details is None:
        raise GeoweedError(f"cannot read {redact(location)}: no such file or folder")
    stamps = (details[key] for key in ("ETag", "etag", "md5Hash", "mtime", "Last-Modified") if details.get(key))
    return f"{details['size']}:{next(stamps, '')}"


def files_under(folder: Location, depth: int | None = None) -> list[str]:
    """Sorted relative paths. A folder that does not exist has none."""
    store, path = filesystem(folder)
    with explained("list", folder):
        found = store.find(path, maxdepth=depth)
    return sorted(name[len(path) :].lstrip("/") for name in found if name != path and not name.endswith("/"))


def read(location: Location) -> bytes:
    store, path = filesystem(location)
    with explained("read", location):
        return bytes(store.cat_file(path))


def read_text(location: Location) -> str:
    try:
        return read(location).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise GeoweedError(f"{redact(location)} is not UTF-8 text: save it again as UTF-8") from None


def write(location: Location, data: bytes | str) -> None:
    """Readers see the old file or the whole new one, never a part."""
    data = data.encode() if isinstance(data, str) else data
    with explained("write", location):
        if is_url(location):
            store, path = filesystem(location)
            store.pipe_file(path, data)
        else:
            with _replacing(location) as draft:
                draft.write_bytes(data)


def copy(source: Location, target: Location) -> None:
    """Like `write`, from a file that will not change afterwards. Two URLs must be in the same store."""
    with explained("write", target):
        if is_url(target):
            store, path = filesystem(target)
            if is_url(source):
                store.cp_file(filesystem(source)[1], path)
            else:
                store.put_file(os.fspath(source), path)
        elif is_url(source):
            write(target, read(source))
        else:
            with suppress(OSError):
                return os.link(source, target)
            with _replacing(target) as draft:
                try:
                    os.link(source, draft)
                except OSError:
                    shutil.copyfile(source, draft)


def write_all(data_of: Mapping[str, bytes]) -> None:
    _overlapped(write, list(data_of.items()))


def copy_all(source_of: Mapping[Any, Any]) -> None:
    """Copy many files, by target."""
    _overlapped(copy, [(source, target) for target, source in source_of.items()])


def _overlapped(action: Callable[..., None], calls: list[tuple[Any, Any]]) -> None:
    """A request to a store is mostly waiting, so many go at once."""
    if any(isinstance(part, str) and is_url(part) for call in calls for part in call):
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(action, *zip(*calls, strict=True)))
    else:
        for call in calls:
            action(*call)


@contextmanager
def _replacing(location: Location) -> Iterator[Path]:
    target = Path(location)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}{DRAFT_SUFFIX}")
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def remove(location: Location) -> None:
    """Remove a file or a whole folder, if it is there."""
    store, path = filesystem(location)
    with explained("remove", location), suppress(FileNotFoundError):
        if not is_url(location) and os.path.isdir(path):
            shutil.rmtree(path, ignore_errors=True)
        else:
            # A store takes `field [1]` for a pattern, and would remove `field 1`.
            store.rm(glob.escape(path) if is_url(location) else path, recursive=True)


def refuse_existing(location: Location, overwrite: bool) -> None:
    if is_folder(location):
        raise GeoweedError(f"{redact(location)} is a folder: name a file to write")
    if not overwrite and exists(location):
        raise GeoweedError(f"{redact(location)} already exists: pass --overwrite to replace it")


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="geoweed-") as folder:
        yield Path(folder)


@contextmanager
def local_copy(location: Location) -> Iterator[Path]:
    """A path that libraries which know only local files can read. A shapefile brings its other parts."""
    if not is_url(location):
        version_of(location)
        yield Path(location)
        return
    with scratch() as folder:
        url, target = os.fspath(location), folder / name_of(location)
        if is_folder(url):
            parts = {
                f"{url}/{name}": target / name for name in files_under(url, 1) if name.lower().endswith(_SHAPEFILE)
            }
        else:
            suffixes = _SHAPEFILE[1:] if url.lower().endswith(".shp") else ()
            beside = {url[:-4] + cased: target.with_suffix(own) for own in suffixes for cased in (own, own.upper())}
            parts = {url: target} | {part: path for part, path in beside.items() if exists(part)}
        copy_all({path: part for part, path in parts.items()})
        yield target
