"""A row's `start` and `end`, in seconds or as clock times."""

import re
from collections.abc import Collection

from vcl.data.importers.annotations import AnnotationFile
from vcl.data.segments import MAX_FPS, MAX_SECONDS, Segment

_UNITS = ("time", "timestamp", "s", "sec", "secs", "seconds", "time_s", "time_sec", "time_seconds")
# `start_sec` and `startSec`, but not `starts`.
_SUFFIXES = [*(f"_{it}" for it in _UNITS), *(it.replace("_", "") for it in _UNITS if it != "s")]


def _headers(*words: str) -> list[str]:
    forms = ["{}", "t{}", "t_{}", "time{}", "time_{}", "segment_{}", "clip_{}"]
    forms += [f"{{}}{unit}" for unit in _SUFFIXES]
    return [it.format(word) for word in words for it in forms]


TIME_COLUMNS = {
    "start": _headers("start", "begin"),
    "end": _headers("end", "stop"),
    "fps": [],
    "fps_counts": [],
}

_OPENS = re.compile(r"(.*_)?(start|begin|onset)(_.*|frame|ms|idx)?|(first|from)_?(frame|ms)")
_CLOSES = re.compile(r"(.*_)?(end|stop|offset|duration)(_.*|frame|ms|idx)?|(last|to)_?(frame|ms)")
_TIME = re.compile(r"(?:(?:(\d{1,6}):)?(\d{1,6}):)?(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+) ?s?", re.ASCII)


def seconds_in(text: str) -> float:
    """`62.5`, `1:02.5` and `00:01:02,500` are the same time. `ValueError` says what is wrong."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError("which has two readings. Use a point for decimals, and no separators")
    match = _TIME.fullmatch(text.lower().replace(",", "."))
    if not match:
        raise ValueError("but should be seconds, as in 62.5, or a clock time, as in 0:01:02.5")
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    if (match[2] and seconds >= 60) or (match[1] and minutes >= 60):
        raise ValueError("but a clock time's minutes and seconds are below 60")
    total = round(3600 * hours + 60 * minutes + seconds, 6)
    if total > MAX_SECONDS:
        raise ValueError(f"but the limit is {MAX_SECONDS:,} seconds")
    return total


def with_from_and_to(rows: list[dict[str, str]]) -> None:
    """Rename these to `start` and `end`, but only as a pair of times: `from` may be a website."""
    titles = {title for row in rows for title in row}
    for unit in ("", *_SUFFIXES) if titles.isdisjoint(("start", "end")) else ():
        opens, closes = f"from{unit}", f"to{unit}"
        if opens in titles and any(_is_time(it, opens) and _is_time(it, closes) for it in rows):
            for row in rows:
                row["start"], row["end"] = row.pop(opens, ""), row.pop(closes, "")
            return


def other_numbers(
    first: dict[str, str], second: dict[str, str], known: Collection[str]
) -> list[str]:
    """The unknown columns in which two rows have different numbers or clock times."""
    differing = (it for it in first if it not in known and first[it] != second.get(it))
    return [it for it in differing if _is_time(first, it) and _is_time(second, it)]


def _is_time(row: dict[str, str], column: str) -> bool:
    return _TIME.fullmatch(row.get(column, "").lower().replace(",", ".")) is not None


def check_time_columns(file: AnnotationFile, titles: list[str]) -> None:
    """Columns that mark part of a video in some other way must not be passed over."""
    if "start" in titles and "end" in titles:
        return
    opens, closes = ([it for it in titles if kind.fullmatch(it)] for kind in (_OPENS, _CLOSES))
    if (opens and closes) or "start" in titles or "end" in titles:
        raise file.error(
            f"it marks parts of videos by {' and '.join(opens[:1] + closes[:1])}, but segments "
            "need the columns start and end, in seconds or as clock times. Add those, or remove "
            "these if the files are already cut."
        )


def segment_of(file: AnnotationFile, line: int, row: dict[str, str]) -> Segment | None:
    """None where both cells are empty, for all of the video."""
    if not row.get("start") and not row.get("end"):
        return None
    times = []
    for column in ("start", "end"):
        try:
            times.append(seconds_in(row.get(column, "")))
        except ValueError as error:
            raise file.error(f"the {column} is {row.get(column, '')!r}, {error}.", line) from None
    start, end = times
    if end <= start:
        raise file.error(f"the end, {row['end']}, is not after the start, {row['start']}.", line)
    fps = _frame_rate(file, line, row["fps"]) if row.get("fps") else None
    if (counts := row.get("fps_counts", "").lower()) not in ("", "numbers", "images"):
        raise file.error(f"the fps_counts is {counts!r}. Use numbers or images.", line)
    return Segment(start, end, fps, fps_counts=counts)


def _frame_rate(file: AnnotationFile, line: int, text: str) -> float:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)(?:/([1-9]\d{0,8}))?", text.replace(",", "."))
    fps = float(match[1]) / int(match[2] or 1) if match else 0
    if not 0 < fps <= MAX_FPS:
        raise file.error(f"the fps is {text!r}. Give a rate such as 25 or 30000/1001.", line)
    return fps
