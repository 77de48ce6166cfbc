"""Numbers, positions, ranges and sets as people type them, and as a manifest writes them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from data import limits
from data.errors import VideoError
from data.records import Crop
from data.sources.escaping import escape, escape_if_needed, is_escaped, unescape
from data.timeline import Timeline

_TIME = r"(?:\d+:){1,2}\d+(?:[.,]\d+(?![\d:]))?(?:\s*s)?|\d+(?:[.,]\d+)?\s*s"
_POSITION = rf"(?:{_TIME}|\d+(?:\.\d+)?)"
_ENDS = rf"({_POSITION})\s*[-\u2010-\u2015\u2212]\s*({_POSITION})"
_RANGE = re.compile(rf"{_ENDS}[\s,;]*", re.I)
_SET = re.compile(rf"\[?(?P<range>{_ENDS})\]?[:,]?(?:\s+(?P<name>.*))?", re.I)
_RANGE_IN_A_NAME = re.compile(rf"(?<![^\s,]){_ENDS}(?![^\s,:])", re.I)


@dataclass(frozen=True)
class Seconds:
    value: float

    def __str__(self) -> str:
        return f"{self.value:.6f}".rstrip("0").rstrip(".") + "s"


Position = int | Seconds
Range = tuple[Position, Position]
NamedRange = tuple[Position, Position, str | None]  # a set of repetitions


def to_frame(position: Position, timeline: Timeline) -> int:
    if isinstance(position, Seconds):
        return round(float(timeline.frame_of(position.value)))
    return position


def parse_number(text: str) -> float:
    if not re.fullmatch(r"\+?\d{1,15}([.,]\d+)?([eE][-+]?\d{1,2})?", text):
        raise VideoError(f"'{text}' is not a number of 0 or more")
    return float(text.replace(",", "."))


def parse_whole(text: str) -> int:
    if len(text) < 10 and text.isdecimal():
        return int(text)
    number = parse_number(text)
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
        raise VideoError(f"'{text}' may hold thousands or decimals; write it without a separator")
    if not number.is_integer():
        raise VideoError(f"'{text}' is not a whole number")
    return int(number)


def parse_count(text: str) -> int:
    if (count := parse_whole(text)) > limits.COUNT:
        raise VideoError(f"{count} is past the limit of {limits.COUNT:,}")
    return count


def parse_fps(text: str) -> float:
    frames, _, seconds = text.lower().removesuffix("fps").strip().partition("/")
    with suppress(VideoError, ZeroDivisionError):
        if fps := parse_number(frames) / parse_number(seconds or "1"):
            return fps
    raise VideoError(f"'{text}' is not a rate like 29.97 or 30000/1001")


def parse_yes_or_no(text: str) -> bool:
    if text.lower() in {"yes", "y", "true", "1", "1.0", "draft"}:
        return True
    if text.lower() in {"no", "n", "false", "0", "0.0", "checked"}:
        return False
    raise VideoError(f"'{text}' is neither yes nor no")


def parse_crop(text: str) -> Crop:
    """Read `x,y,width,height`, in pixels. Spaces as separators, and brackets, are allowed."""
    numbers = re.split(r"\s*[,;]\s*|\s+", text.strip().strip("[]()").strip())
    if len(numbers) == 4 and all(re.fullmatch(r"\d{1,6}(\.0+)?", number) for number in numbers):
        x, y, width, height = (int(float(number)) for number in numbers)
        if width and height:
            return x, y, width, height
    raise VideoError(f"'{text}' is not x,y,width,height in whole pixels, like 0,40,320,240")


def parse_seconds(text: str) -> Seconds:
    """Read a time where a bare number is seconds: `1.4`, `1.4s` or `0:01.4`."""
    parts = text.rstrip("sS").strip().split(":", 2)
    return Seconds(sum(parse_number(part) * 60**i for i, part in enumerate(reversed(parts))))


def parse_position(text: str) -> Position:
    """Read a frame number (`35`) or a time (`1.4s`, `0:01.4`)."""
    if not text.isdecimal() and re.fullmatch(_TIME, text, re.I):
        return parse_seconds(text)
    try:
        return parse_whole(text)
    except VideoError as error:
        raise VideoError(f"{error}; write a frame as 35, and a time as 1.4s or 0:01.4") from None


def parse_ranges(text: str) -> tuple[Range, ...]:
    """Read ranges such as `0-35 35-121`. Brackets keep a spreadsheet from seeing a date."""
    text = text.removeprefix("[").removesuffix("]")
    ranges, done = [], 0
    while done < len(text):
        match = _RANGE.match(text, done)
        if not match:
            raise VideoError(f"'{text[done : done + 40]}' is not a range like 0-35 or 1.4s-2.5s")
        first, last = parse_position(match[1]), parse_position(match[2])
        if first != 0 and type(first) is not type(last):
            raise VideoError(
                f"'{match[0].strip()}' mixes a frame and a time; write 1s-2.5s or 30-75"
            )
        ranges.append((first, last))
        done = match.end()
    return tuple(ranges)


def parse_range(text: str) -> Range:
    ranges = parse_ranges(text.strip())
    if len(ranges) != 1:
        raise VideoError(f"'{text}' must be one range, like 0-35 or 1.4s-2.5s")
    return ranges[0]


def parse_sets(text: str) -> tuple[NamedRange, ...]:
    """Read sets such as `0-119 squat; 119-210 star jump`. A name is optional."""
    if text.startswith("[") and text.find("]") == len(text) - 1:
        text = text[1:-1]
    sets = []
    for part in filter(None, map(str.strip, re.split(r"[;\r\n]", text))):
        if not (match := _SET.fullmatch(part)):
            raise VideoError(
                f"'{part[:40]}' is not a set like 0-119 or 0-119 squat; "
                "rename the column if it holds something else"
            )
        name = match["name"] or ""
        if not is_escaped(name) and _RANGE_IN_A_NAME.search(name):
            raise VideoError(
                f"'{part[:40]}' holds two ranges; put a semicolon between sets, "
                "or brackets around the name"
            )
        sets.append((*parse_range(match["range"]), unescape(name) or None))
    return tuple(sets)


def format_ranges(ranges: Iterable[Range]) -> str:
    text = " ".join(f"{first}-{last}" for first, last in ranges)
    return f"[{text}]" if text and text.count(" ") < 2 else text  # 1-5 would become a date.


def format_sets(sets: Iterable[NamedRange]) -> str:
    parts = []
    for start, end, name in sets:
        # A name must not look like another range, or like the unit of the range before it.
        misread = name and (_RANGE_IN_A_NAME.search(name) or re.match(r"s\b", name, re.I))
        written = (escape if misread else escape_if_needed)(name) if name else ""
        parts.append(f"{start}-{end} {written}".rstrip(" "))
    text = "; ".join(parts)
    return f"[{text}]" if text and " " not in text else text


def lies_within(inner: Range, start: Position | None, end: Position | None) -> bool:
    """Whether a range can lie in a segment. A frame and a time are assumed not to conflict."""

    def before(one: Position | None, other: Position | None) -> bool:
        if isinstance(one, Seconds) and isinstance(other, Seconds):
            return one.value < other.value
        return isinstance(one, int) and isinstance(other, int) and one < other

    return not before(inner[0], start) and not before(end, inner[1])
