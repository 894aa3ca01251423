"""The one rule for what each kind of output file may carry: what its common players play, not all that it can store."""

import io
from collections.abc import Callable
from dataclasses import dataclass

import av
from av.container import OutputContainer


@dataclass(frozen=True)
class OutputFormat:
    muxer: str
    pictures: tuple[str, ...]  # encoders, the most widely played first
    mastering: str | None  # the encoder for a master whose own codec cannot stay
    sounds: tuple[str, ...]  # codecs that are copied
    sound: str  # the encoder for any other
    subtitles: str

    @property
    def is_quicktime(self) -> bool:
        return self.muxer in ("mp4", "mov")

    def accepts(self, add_stream: Callable[[OutputContainer], object]) -> bool:
        """Encoders and muxers know what they take only when they write a header, so one is written."""
        try:
            with av.open(io.BytesIO(), "w", self.muxer) as trial:
                add_stream(trial)
                trial.start_encoding()
        except (ValueError, av.FFmpegError):
            return False
        return True


H26X, VP9, AV1 = ("libx264", "libx265"), "libvpx-vp9", "libsvtav1"
USUAL_SOUNDS = ("aac", "mp3", "ac3", "eac3", "alac")
PCM = ("pcm_u8", "pcm_f32le", *(f"pcm_s{bits}{order}" for bits in (16, 24, 32) for order in ("le", "be")))
MATROSKA_SOUNDS = (*USUAL_SOUNDS, *PCM, "flac", "opus", "vorbis", "mp2", "dts", "truehd", "wavpack")

MP4 = OutputFormat("mp4", (*H26X, VP9, AV1), None, (*USUAL_SOUNDS, "flac"), "aac", "mov_text")
VIDEO_SUFFIXES = {
    ".mp4": MP4,
    ".m4v": MP4,
    ".mov": OutputFormat("mov", (*H26X, "prores_ks"), "prores_ks", (*USUAL_SOUNDS, *PCM), "aac", "mov_text"),
    ".mkv": OutputFormat("matroska", (*H26X, VP9, "ffv1"), "ffv1", MATROSKA_SOUNDS, "aac", "ass"),
    ".webm": OutputFormat("webm", (VP9, AV1), None, ("opus", "vorbis"), "libopus", "webvtt"),
}

# Codecs that editors and archives use because they lose little or nothing.
QUICKTIME_MASTERING = ("prores", "dnxhd", "cfhd", "v210", "qtrle", "png")
MASTERING = (*QUICKTIME_MASTERING, "ffv1", "utvideo", "huffyuv", "ffvhuff", "magicyuv", "jpeg2000", "rawvideo", "apv")


def choose_master_suffix(codec: str) -> str | None:
    """Where a master can stay one. Raw video is mostly a capture that nobody wants to keep so large."""
    if codec in QUICKTIME_MASTERING:
        return ".mov"
    return ".mkv" if codec in MASTERING and codec != "rawvideo" else None
