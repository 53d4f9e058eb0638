"""A row's `start` and `end`, in seconds or as clock times."""

import contextlib
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import islice, pairwise

from vcl.data.importers.annotations import AnnotationFile
from vcl.data.importers.tables import Table, title_of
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

_TIME = re.compile(
    r"(?:(?:(\d{1,6}):)?(\d{1,6}):)?(\d++(?:\.\d*+)?(?:e[-+]?\d++)?|\.\d++) ?s?", re.ASCII
)
# Headers are matched in snake case.
_TIMING = re.compile(
    r"(^|_)t?(start|begin|onset|end|stop|offset|time|(first|last|from|to)_?(frame|idx|index))"
    r"(time|stamp|secs?|frame|idx|ms|code)*(_|$)"
)
_OTHER_UNIT = re.compile(r"(frames?|idx|index|(_|start|end)(ms|msecs?|milli\w*|us|ns|min\w*))(_|$)")
_NO_TIME = re.compile(
    r"idx|index|unnamed.*|column_1|[wh]|(.*_)?"
    r"(id|class|subject|person|camera|take|score|age|date|year|width|height|size|fps)"
)
_LENGTH = re.compile(r"(.*_)?(duration|length|frames|count)(_.*)?")
_CLOCK = re.compile(r"\d+(:\d\d)+([.,]\d+)?")
_NUMBER = r"\d++(?::\d\d)*+(?:\.\d++)?+"
_SPAN = re.compile(rf"\W*+({_NUMBER}) ?m?s?\W++(?:to )?({_NUMBER})", re.I)
_KEYED_SPAN = re.compile(
    rf"(?:start|begin)\w{{0,9}}\W++({_NUMBER})\W++\w{{3,14}}\W++({_NUMBER})", re.I
)
_ROWS_TRIED = 200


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


def segments_of(table: Table, chosen: Mapping[str, str]) -> list[Segment | None]:
    """Each row's. None is all of the video."""
    timed = _with_from_and_to(table, chosen)
    if not timed.columns.keys() >= {"start", "end"}:
        declined = "" in (chosen.get("start"), chosen.get("end"))
        if not declined and (headers := _unread_times(table)):
            raise table.file.error(
                f"it may mark parts of videos by {' and '.join(headers)}, but segments need the "
                "columns start and end, in seconds or as clock times. Name those with --columns "
                "start=HEADER,end=HEADER, or pass --columns start= to read whole videos."
            )
        return [None] * len(table.lines)
    for header in (chosen.get("start", ""), chosen.get("end", "")):
        if _OTHER_UNIT.search(_snake_case(header)):
            raise table.file.error(f"{header} is not in seconds. Convert it, and rename it.")
    rows = zip(table.lines, *map(timed.cells, TIME_COLUMNS), strict=True)
    return [_segment(table.file, *row) for row in rows]


def _with_from_and_to(table: Table, chosen: Mapping[str, str]) -> Table:
    """These are `start` and `end` only as a pair of times: `from` may be a website."""
    others = {title_of(header): cells for header, cells in table.others.items()}
    for unit in ("", *_SUFFIXES) if {"start", "end"}.isdisjoint([*table.columns, *chosen]) else ():
        starts, ends = others.get(f"from{unit}", []), others.get(f"to{unit}", [])
        if _mostly(_length, starts, ends):
            return replace(table, columns=table.columns | {"start": starts, "end": ends})
    return table


def _unread_times(table: Table) -> list[str]:
    """Headers of columns that look like times, by their words or by their cells."""
    found = [table.headers[column] for column in ("start", "end") if column in table.columns]
    unknown, lengths = {}, []
    for header, cells in (table.others | {"frames": table.cells("frames")}).items():
        title = _snake_case(header)
        if _NO_TIME.fullmatch(title) or not any(cells):
            continue
        is_named = _TIMING.search(title) and _mostly(_seconds, cells)
        if is_named or _mostly(_span_length, cells):
            found.append(header)
        elif _LENGTH.fullmatch(title):
            lengths.append(header)
        elif _mostly(_CLOCK.fullmatch, cells):
            found.append(header)
        else:
            unknown[header] = cells
    for pair in pairwise(unknown):
        if _mostly(_length, *map(unknown.__getitem__, pair)):
            found += pair
    return (found + lengths if found else _varying(table, unknown))[:2]


def _varying(table: Table, columns: Mapping[str, list[str]]) -> list[str]:
    """Those in which a video that is listed again has other numbers."""
    paths, varying = table.columns["path"], []
    videos = len(set(paths))
    for header, cells in columns.items() if videos < len(paths) else ():
        numbers = (re.sub(r"\D+", " ", cell).strip() for cell in cells)
        if len(set(zip(paths, numbers, strict=True))) > videos:
            varying.append(header)
    return varying


def _mostly(fits: Callable[..., object], *columns: list[str]) -> bool:
    rows = list(islice(filter(all, zip(*columns, strict=False)), _ROWS_TRIED))
    return sum(fits(*row) is not None for row in rows) > 0.8 * len(rows)


def _seconds(cell: str) -> float | None:
    with contextlib.suppress(ValueError):
        return seconds_in(re.sub(r"(?<=\d) ?(ms|sec|f)$", "", cell))
    return None


def _length(start: str, end: str) -> float | None:
    first, last = _seconds(start), _seconds(end)
    return None if first is None or last is None or last <= first else last - first


def _span_length(cell: str) -> float | None:
    """Of `[1.0, 3.0]`, `0:01-0:03` or `{"start": 1, "end": 3}`, but not of `1,5` or a date."""
    span = _KEYED_SPAN.search(cell) or _SPAN.match(cell)
    is_other = re.fullmatch(r"\d++,\d++|\d++([-/.])\d++\1\d.*", cell)
    return _length(span[1], span[2]) if span and not is_other else None


def _snake_case(header: str) -> str:
    return title_of(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", header))


def _segment(
    file: AnnotationFile, line: int, start: str, end: str, fps: str, counts: str
) -> Segment | None:
    if not start and not end:
        return None
    times = []
    for column, cell in (("start", start), ("end", end)):
        try:
            times.append(seconds_in(cell))
        except ValueError as error:
            raise file.error(f"the {column} is {cell!r}, {error}.", line) from None
    if times[1] <= times[0]:
        raise file.error(f"the end, {end}, is not after the start, {start}.", line)
    if counts.lower() not in ("", "numbers", "images"):
        raise file.error(f"the fps_counts is {counts!r}. Use numbers or images.", line)
    rate = _frame_rate(file, line, fps) if fps else None
    return Segment(times[0], times[1], rate, fps_counts=counts.lower())


def _frame_rate(file: AnnotationFile, line: int, text: str) -> float:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)(?:/([1-9]\d{0,8}))?", text.replace(",", "."))
    fps = float(match[1]) / int(match[2] or 1) if match else 0
    if not 0 < fps <= MAX_FPS:
        raise file.error(f"the fps is {text!r}. Give a rate such as 25 or 30000/1001.", line)
    return fps
