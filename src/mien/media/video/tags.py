"""Which of a video's tags and texts may stay, and its timecode after a cut."""

import re
from collections.abc import Collection, Iterable
from fractions import Fraction

from mien.media.safe_tags import is_safe_tag

PLAYBACK_TAG = re.compile(
    r"timecode|stereo_mode|(replaygain|r128)_\w+|com\.android\.capture\.fps|.*\.full-frame-rate-playback-intent"
)
MENU_NAMES = ("title", "name", "handler_name")  # by which a viewer picks a chapter, a sound track or subtitles
TELEMETRY = re.compile(
    r"""\d\.\d{4,}\D{1,16}\d{1,3}\.\d{4,}  # latitude and longitude, as decimals
    | \d\s*°\s*[\d.]+\s*['\u2032] | \b[NS][\s:]*\d+\.\d+\W+[EW][\s:]*\d | \d\.\d+\W*[NS]\W+[\d.]+\W*[EW]\b
    | \b(gps|rtk|home|lat(itude)?|lo?ng?(t?itude)?)[\s"]*[:=(][\s"(]*[-+NSEW]?\d
    | G[PN](RMC|GGA), | \biso\W*\d.{0,200}\b(shutter|ev|fnum)\W*[-+]?\d  # a GPS receiver, and exposure""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
STYLING = re.compile(r"\{\\[^{}]*\\p[1-9][^{]*|\{\\[^{}]*\}")  # ASS places text and draws with pairs of numbers
MOST_TELEMETRY_CUES = 10


def keep_safe_tags(tags: dict[str, str], also: Collection[str] = ()) -> dict[str, str]:
    def is_kept(name: str) -> bool:
        name = re.sub(r"-[a-z]{3}$", "", name.lower())  # FFmpeg adds a tag's language to its name
        return is_safe_tag(name) or name in also or bool(PLAYBACK_TAG.fullmatch(name))

    return {name: text for name, text in tags.items() if is_kept(name) and not TELEMETRY.search(text)}


def is_telemetry(cues: Iterable[bytes]) -> bool:
    """Drones and dashboard cameras log where they are as subtitles. People seldom speak in coordinates."""
    count = readings = 0
    for cue in cues:
        if text := STYLING.sub("", cue.decode(errors="replace")).strip("\0"):
            count, readings = count + 1, readings + bool(TELEMETRY.search(text))
        if readings > MOST_TELEMETRY_CUES:
            return True
    return 2 * readings >= count > 0


def advance_timecode(timecode: str, frames: int, rate: Fraction) -> str:
    if not (found := re.fullmatch(r"(\d+):(\d+):(\d+)([:;.])(\d+)", timecode)):
        return timecode
    hours, minutes, seconds, frame = map(int, found.group(1, 2, 3, 5))
    fps, minutes = max(round(rate), 1), 60 * hours + minutes
    skipped = 0 if found[4] == ":" else fps // 15  # drop-frame counting skips so many, in nine minutes of ten
    count = (60 * minutes + seconds) * fps + frame - skipped * (minutes - minutes // 10) + frames
    tens, rest = divmod(count, 600 * fps - 9 * skipped)
    count += skipped * (9 * tens + max(rest - skipped, 0) // (60 * fps - skipped))
    seconds, frame = divmod(count, fps)
    return f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{found[4]}{frame:02}"
