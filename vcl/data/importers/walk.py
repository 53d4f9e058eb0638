"""The video files under a root."""

import os
from collections.abc import Iterator

from vcl.data.importers.file_names import is_hidden, is_video
from vcl.errors import InputError, StorageError
from vcl.store.files import Files

_VERSION_FIELDS = ("size", "ETag", "etag", "generation", "LastModified", "mtime")


def find_videos(root: str) -> dict[str, str]:
    """Each video's relative path, in sorted order, with a stamp that changes when the file does."""
    files = Files(root)
    try:
        found = dict(sorted(_walk_local(files.url, "", ()) if files.local else _walk_remote(files)))
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(f"{files.url} is not a folder. ROOT must hold the videos.") from error
    except PermissionError as error:
        raise InputError(f"No permission to list {files.url}: {error}") from error
    # Each filesystem lets its own client's exceptions through, and they share no base.
    except Exception as error:
        raise StorageError(
            f"Cannot list {files.url}: {error}. Check the URL, the endpoint and the credentials."
        ) from error
    if not found:
        raise InputError(
            f"There are no video files under {files.url}. Check ROOT, and unpack any archives."
        )
    for path in found:
        if path.encode(errors="ignore").decode() != path:
            raise InputError(
                f"The name {os.fsencode(path)!r} under {root} is not UTF-8. Rename it."
            )
    return found


def _walk_local(folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Data sets are often put together from links, so these are followed, but not in circles."""
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if not is_hidden(entry.name)]
    for entry in entries:
        if os.path.isdir(entry):
            if entry.name != "lost+found":
                yield from _walk_local(entry.path, f"{prefix}{entry.name}/", (*above, real))
        elif is_video(entry.name):
            stat = entry.stat(follow_symlinks=os.path.exists(entry))
            yield prefix + entry.name, f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def _walk_remote(files: Files) -> Iterator[tuple[str, str]]:
    top = files.locate("")
    for name, info in files.fs.find(top, detail=True).items():
        path = name.removeprefix(top).lstrip("/")
        if is_video(path) and not any(map(is_hidden, path.split("/"))):
            yield path, " ".join(str(info[key]) for key in _VERSION_FIELDS if key in info)
