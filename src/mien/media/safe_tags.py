"""The one rule for which metadata may stay in an output: what is not listed here goes.

Places, people, owners, serial numbers, paths and previews turn up under more names than could be listed, and in
any free text, so captions, keywords and comments go too. Names are those of EXIF, XMP, IPTC, PNG and FFmpeg.
"""

import re

SAFE_TAGS = {
    "colour": "ColorSpace Gamma WhitePoint PrimaryChromaticities TransferFunction InteropIndex InteropVersion",
    "geometry": """Orientation XResolution YResolution ResolutionUnit ExifImageWidth ExifImageHeight ProjectionType
        UsePanoramaViewer FullPanoWidthPixels FullPanoHeightPixels CroppedAreaImageWidthPixels PosePitchDegrees
        CroppedAreaImageHeightPixels CroppedAreaLeftPixels CroppedAreaTopPixels PoseRollDegrees""",
    "dates": """Date DateTime DateTimeOriginal DateTimeDigitized CreateDate ModifyDate DateCreated TimeCreated
        CreationDate CreationTime DigitalCreationDate DigitalCreationTime OffsetTime OffsetTimeOriginal
        OffsetTimeDigitized SubsecTime SubsecTimeOriginal SubsecTimeDigitized Year""",
    "exposure": """Make Model Lens LensMake LensModel LensInfo LensSpecification ExposureTime ShutterSpeedValue FNumber
        ApertureValue MaxApertureValue ISOSpeedRatings ISOSpeed PhotographicSensitivity SensitivityType
        RecommendedExposureIndex ExposureProgram ExposureMode ExposureBiasValue BrightnessValue MeteringMode Flash
        LightSource WhiteBalance FocalLength FocalLengthIn35mmFilm DigitalZoomRatio SceneCaptureType Contrast
        Saturation Sharpness""",
    "copyright": """Copyright CopyrightNotice CopyrightOwner CopyrightOwnerName Rights Marked UsageTerms WebStatement
        License Licensor LicensorName LicensorURL DataMining""",
    "credit": "Artist Author XPAuthor Creator Byline Credit AttributionName AttributionURL",
    "encoding": "ExifVersion CodedCharacterSet RecordVersion Language",
}
SAFE_NAMES = frozenset(" ".join(SAFE_TAGS.values()).lower().split())


def is_safe_tag(name: str) -> bool:
    """Case, spacing and QuickTime's prefix make no difference, so `creation_time` is `Creation Time`."""
    return re.sub(r"^com\.apple\.quicktime\.|[ _-]", "", name.lower()) in SAFE_NAMES
