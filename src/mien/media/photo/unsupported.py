"""Pictures that mien knows but does not read, so that each is refused by name."""

import re
from pathlib import Path

from PIL.ExifTags import Base

from mien.errors import FileError
from mien.media.photo.tiff import is_page, read_directories

RAW = "camera RAW"
SIGNATURES = {
    RAW: rb"II\*\0.{4}(CR\x02|IIII)|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD-RAW|.{4}ftypcrx |II.{4}HEAPCCDR|\0MRM|FOVb",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JPEG 2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
    "JPEG XR": rb"II\xbc\x01",
    "Photoshop": rb"8BPS",
    "OpenEXR": rb"v/1\x01",
}
RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".gpr", ".iiq", ".kdc", ".mef", ".mos"),
    *(".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"),
)
SENSOR_DATA = (32803, 34892)  # values of PhotometricInterpretation


class UnsupportedFormatError(FileError):
    """A picture for certain, whatever its name."""


def refuse_unsupported(path: Path) -> None:
    with path.open("rb") as file:
        head = file.read(16)
        name = next((name for name, signature in SIGNATURES.items() if re.match(signature, head, re.DOTALL)), None)
        # Most RAW files are TIFFs in which an ordinary reader finds only a preview.
        if not name and head.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
            directories = list(read_directories(file))
            only_previews = not any(map(is_page, directories)) and any(Base.SubIFDs in tags for tags in directories)
            has_sensor_data = any(
                Base.DNGVersion in tags or tags.get(Base.PhotometricInterpretation) in SENSOR_DATA
                for tags in directories
            )
            name = RAW if only_previews or has_sensor_data or path.suffix.lower() in RAW_SUFFIXES else None
    if name:
        raise UnsupportedFormatError(path, f"is a {name} file, which mien cannot read; export it as JPEG or TIFF first")
