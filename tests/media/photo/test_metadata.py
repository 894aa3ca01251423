"""What stays in a photo beside its pixels, and what must not."""

import io
import struct

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms, PngImagePlugin
from support import ffmpeg, state, streams, tags, tool

import mien

SECRETS = [
    *("EXIF:OwnerName", "EXIF:SerialNumber", "EXIF:LensSerialNumber", "EXIF:ImageDescription", "EXIF:UserComment"),
    *("EXIF:XPKeywords", "EXIF:HostComputer", "EXIF:DocumentName", "IPTC:City", "IPTC:Sub-location", "IPTC:Keywords"),
    *("XMP:PersonInImage", "XMP:RegionName", "XMP:Subject", "XMP:City", "XMP:DerivedFromFilePath", "XMP:Description"),
    *("XMP:CreatorAddress", "XMP:LicensorStreetAddress", "XMP:RawFileName", "XMP-dc:Source", "Comment", "PNG:Title"),
]
AWAY = np.s_[:, 240:]


def set_tags(path, *assignments):
    tool("exiftool", "-overwrite_original", "-m", *assignments, path)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".heic", ".avif", ".gif"])
def test_only_listed_tags_stay(suffix, astronaut, model, tmp_path):
    Image.fromarray(astronaut).save(source := tmp_path / f"home{suffix}")
    kept = [
        "-EXIF:FNumber=2.8",
        "-EXIF:Artist=Zoe",
        "-XMP:LicensorName=Agency",
        "-XMP:DigitalSourceType=digitalCapture",
    ]
    set_tags(source, *kept, *(f"-{name}=Elm Street" for name in SECRETS))
    assert "Elm Street" in tags(source).values()
    output = mien.edit(source, model)
    assert b"Elm Street" not in output.read_bytes() + tool("exiftool", "-a", "-u", "-ee", output)
    if suffix != ".gif":
        found = tags(output)
        assert (found["FNumber"], found["Artist"], found["LicensorName"]) == (2.8, "Zoe", "Agency")
        assert found["DigitalSourceType"].endswith("/compositeWithTrainedAlgorithmicMedia")
        assert b"digitalCapture" not in output.read_bytes()


@pytest.mark.parametrize(("before", "after", "name"), [("jpg", "webp", "Rights"), ("tif", "tif", "CopyrightNotice")])
def test_iptc_credit_stays_and_its_preview_goes(before, after, name, astronaut, model, tmp_path):
    Image.fromarray(astronaut).save(source := tmp_path / f"press.{before}")
    Image.fromarray(astronaut).save(preview := tmp_path / "preview.jpg", quality=99)
    set_tags(source, f"-IPTC:ObjectPreviewData<={preview}", "-IPTC:CopyrightNotice=Zoë", "-IPTC:By-line=Ann")
    assert "ObjectPreviewData" in tags(source)
    output = mien.edit(source, model, tmp_path / f"out.{after}")
    assert (tags(output)[name], tags(output)["Creator"]) == ("Zoë", "Ann")
    assert preview.read_bytes()[1000:1100] not in output.read_bytes()


@pytest.mark.parametrize("before", ["png", "jpg"])
def test_xmp_over_64_kb(before, astronaut, model, tmp_path):
    Image.fromarray(astronaut).save(source := tmp_path / f"long.{before}")
    (terms := tmp_path / "terms.txt").write_text("Long terms. " * 12_000 + "End")
    set_tags(source, f"-XMP:UsageTerms<={terms}", f"-XMP:Description<={terms}", "-XMP:Rights=Mine")
    found = tags(mien.edit(source, model, tmp_path / "out.jpg"))
    assert (found["UsageTerms"], found["Rights"], "Description" in found) == (terms.read_text(), "Mine", False)


def test_damaged_xmp_is_left_out_with_a_message(astronaut, model, tmp_path, caplog):
    Image.fromarray(astronaut).save(source := tmp_path / "cut.jpg", xmp=b"<x:xmpmeta>Elm Street")
    assert b"Elm Street" not in mien.edit(source, model).read_bytes() and "XMP, which is damaged" in caplog.text


def test_the_profile_of_a_bmp_is_read(astronaut, model, tmp_path):
    profile, pixels = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), astronaut[::-1, :, ::-1]
    header = struct.pack("<IiiHH40x4s52xII4x", 124, 320, 256, 1, 24, b"DEBM", 124 + pixels.size, len(profile))
    (source := tmp_path / "five.bmp").write_bytes(
        struct.pack("<2s8xI", b"BM", 138) + header + pixels.tobytes() + profile
    )
    assert Image.open(mien.edit(source, model, tmp_path / "out.png")).info["icc_profile"] == profile


def convert_to_srgb(path):
    image = Image.open(path)
    if profile := image.info.get("icc_profile"):
        return np.array(ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB")))
    return np.array(image.convert("RGB"))


def save_in_space(image, path):
    """Returns the matrix to linear sRGB, as each standard gives it, and the gamma."""
    adobe = np.array([[1.3982, -0.3982, 0], [0, 1, 0], [0, -0.0429, 1.0429]])
    if path.stem == "p3":
        image.save(path, quality=-1, chroma=444, color_primaries=12, transfer_characteristics=4, matrix_coefficients=6)
        return np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]]), 2.2
    if path.stem == "chunks":
        chunks = PngImagePlugin.PngInfo()
        chunks.add(b"gAMA", struct.pack(">I", 55556))
        chunks.add(b"cHRM", struct.pack(">8I", 31270, 32900, 64000, 33000, 21000, 71000, 15000, 6000))
        image.save(path, pnginfo=chunks)
        return adobe, 1.8
    image.save(path, quality=98)
    set_tags(path, "-n", "-EXIF:ColorSpace=65535", "-InteropIndex=R03")
    return adobe, 2.2


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".webp", ".tif", ".bmp"])
@pytest.mark.parametrize("name", ["adobe.jpg", "chunks.png", "p3.heic"])
def test_a_named_colour_space_looks_the_same_in_another_format(name, suffix, astronaut, model, tmp_path):
    astronaut = astronaut.copy()
    astronaut[AWAY] = (170, 110, 70)
    matrix, gamma = save_in_space(Image.fromarray(astronaut), tmp_path / name)
    expected = 255 * (1.055 * (matrix @ (astronaut[0, -1] / 255) ** gamma) ** (1 / 2.4) - 0.055)
    shown = convert_to_srgb(mien.edit(tmp_path / name, model, tmp_path / f"out{suffix}"))
    assert np.abs(shown[20, -20] - expected).max() < 3 < np.abs(astronaut[0, -1] - expected).max()


@pytest.mark.parametrize(
    ("name", "tag"), [("adobe.jpg", "InteropIndex"), ("chunks.png", "GreenX"), ("p3.heic", "ColorPrimaries")]
)
def test_a_named_colour_space_keeps_its_tags(name, tag, astronaut, model, tmp_path):
    save_in_space(Image.fromarray(astronaut), source := tmp_path / name)
    output = mien.edit(source, model)
    if name == "p3.heic":
        assert pillow_heif.open_heif(output).info["nclx_profile"]["color_primaries"] == 12
    else:
        assert tags(output)[tag] == tags(source)[tag]


@pytest.fixture
def pq_heic(astronaut, model, tmp_path):
    """With a large box ahead of its header, where a manifest would be."""
    coded = {"color_primaries": 9, "transfer_characteristics": 16, "matrix_coefficients": 9, "full_range_flag": 1}
    samples = astronaut.astype(np.uint16) * 148  # white is 203 cd/m²
    pillow_heif.encode("RGB;16", (320, 256), samples.tobytes(), file := io.BytesIO(), quality=90, **coded)
    content, padding = file.getvalue(), struct.pack(">I4s", 70_000, b"free").ljust(70_000, b"\0")
    start, end = int.from_bytes(content[:4]), content.index(b"mdat") - 4
    header, data = bytearray(content[start:end]), content[end:]
    place = header.index(struct.pack(">I", end + 8), header.index(b"iloc"))
    header[place : place + 4] = struct.pack(">I", end + 8 + len(padding))
    (path := tmp_path / "pq.heic").write_bytes(content[:start] + padding + header + data)
    return path


@pytest.mark.slow
def test_pq_stays_pq_behind_a_large_box(pq_heic, model, tmp_path):
    profile = pillow_heif.open_heif(mien.edit(pq_heic, model)).info["nclx_profile"]
    assert (profile["color_primaries"], profile["transfer_characteristics"]) == (9, 16)
    assert b"cICP\x09\x10" in mien.edit(pq_heic, model, tmp_path / "out.png").read_bytes()
    assert streams(mien.edit(pq_heic, model, tmp_path / "out.avif"), "v")[0]["color_transfer"] == "smpte2084"


def test_pq_is_tone_mapped_for_a_jpeg(pq_heic, model, tmp_path, caplog):
    shown = np.array(Image.open(mien.edit(pq_heic, model, tmp_path / "out.jpg")).convert("L"))
    assert np.percentile(shown, 99) > 190 and "tone-mapped" in caplog.text  # its signal reaches only 147


@pytest.mark.slow
def test_deep_avif_keeps_alpha_and_an_odd_size(astronaut, model, tmp_path):
    alpha = np.broadcast_to(np.linspace(128, 255, 319).astype(np.uint8), (255, 319))
    Image.fromarray(np.dstack([astronaut[:255, :319], alpha])).save(tmp_path / "eight.png")
    ffmpeg("-i", tmp_path / "eight.png", "-pix_fmt", "rgba64be", tmp_path / "deep.png")
    output = mien.edit(mien.edit(tmp_path / "deep.png", model, tmp_path / "deep.avif", strength=0.1), model)
    difference = np.abs(np.array(Image.open(output), int) - np.array(Image.open(tmp_path / "eight.png")))
    assert difference[AWAY].mean() < 2.5 and difference[..., 3].max() < 4
    assert streams(output, "v")[0]["pix_fmt"].endswith("10le")


@pytest.mark.parametrize(("marked", "first"), [(True, False), (True, True), (False, False), (False, True)])
def test_the_thumbnail_page_of_a_tiff_goes(marked, first, astronaut, model, tmp_path):
    pages = [(astronaut, 0), (np.array(Image.fromarray(astronaut).resize((80, 64))), int(marked))]
    with tifffile.TiffWriter(source := tmp_path / "scan.tif") as file:
        for pixels, kind in pages[:: -1 if first else 1]:
            file.write(pixels, subfiletype=kind)
    with tifffile.TiffFile(mien.edit(source, model)) as file:
        assert [page.shape for page in file.pages] == [astronaut.shape]


@pytest.mark.parametrize("unit", [np.uint8(1), np.uint16(257)])
def test_a_signed_tiff_of_several_pages_opens_everywhere(unit, astronaut, model, tmp_path):
    pages = np.stack([astronaut, astronaut[:, ::-1]]) * unit
    tifffile.imwrite(source := tmp_path / "pages.tif", pages, photometric="rgb")
    output = mien.edit(mien.edit(source, "smile"), model)
    assert np.array_equal(tifffile.imread(output)[:, -20:], pages[:, -20:])
    assert (Image.open(output).n_frames, state(output)) == (2, "Valid")
