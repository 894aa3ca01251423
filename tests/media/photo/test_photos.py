"""Outputs are read by FFmpeg, OpenCV and ExifTool, or by Pillow where it is the only reader at hand."""

import io

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps, ImageSequence
from support import ffmpeg, landmarks, shared, state, streams, tags, tool

import mien

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
STORED = {2: Image.FLIP_LEFT_RIGHT, 3: Image.ROTATE_180, 4: Image.FLIP_TOP_BOTTOM, 5: Image.TRANSPOSE}
STORED |= {6: Image.ROTATE_90, 7: Image.TRANSVERSE, 8: Image.ROTATE_270}
FACE, AWAY = np.s_[90:160, 130:190], np.s_[:, 240:]


def plain(mode="RGB", **options):
    def save(image, path):
        if mode.endswith("A"):
            image.putalpha(Image.linear_gradient("L").resize(image.size).point(lambda level: 255 - level // 4))
        (image.quantize() if mode == "P" else image.convert(mode)).save(path, **options)

    return save


def turned(orientation):
    def save(image, path):
        exif = Image.Exif()
        exif[0x0112] = orientation
        image.transpose(STORED[orientation]).save(
            path, exif=exif.tobytes(), **({} if path.suffix == ".tif" else {"quality": 95})
        )

    return save


def deep(pixel_format):
    def save(image, path):
        image.save(path.with_name("eight.png"))
        ffmpeg(
            "-i", path.with_name("eight.png"), "-vf", f"format={pixel_format},gblur=0.4", "-pix_fmt", pixel_format, path
        )

    return save


def deep_heic(image, path):
    pillow_heif.encode("RGB;16", image.size, (np.array(image).astype(np.uint16) * 257).tobytes(), path, quality=90)


def deep_avif(image, path):
    image.save(path.with_name("eight.png"))
    coding = ("-pix_fmt", "yuv444p10le", "-colorspace", "bt470bg", "-still-picture", 1, "-cpu-used", 8, "-crf", 10)
    ffmpeg("-i", path.with_name("eight.png"), *coding, path)


LOSSLESS = {
    **{f"{mode}.png": plain(mode) for mode in ("RGB", "RGBA", "L", "LA", "P")},
    **{f"{mode}.tif": plain(mode, compression="tiff_lzw") for mode in ("RGB", "RGBA", "L", "P", "CMYK")},
    **{f"{kind}.png": deep(kind) for kind in ("rgb48be", "rgba64be", "gray16be", "ya16be")},
    **{f"{kind}.tif": deep(kind) for kind in ("rgb48le", "gray16le")},
    **{
        "plain.bmp": plain(),
        "palette.bmp": plain("P"),
        "still.gif": plain("P"),
        "exact.webp": plain("RGBA", lossless=True),
    },
    **{"turned.png": turned(6), "turned.tif": turned(7), "profile.png": plain(icc_profile=PROFILE)},
}
LOSSY = {
    **{f"turned-{orientation}.jpg": turned(orientation) for orientation in STORED},
    **{f"{mode}.jpg": plain(mode, quality=92) for mode in ("RGB", "L", "CMYK")},
    **{f"turned.{suffix}": turned(6) for suffix in ("webp", "heic", "avif")},
    **{f"alpha.{suffix}": plain("RGBA", quality=90) for suffix in ("webp", "heic", "avif")},
    **{
        f"profile.{suffix}": plain(icc_profile=PROFILE, quality=90) for suffix in ("jpg", "webp", "heic", "avif", "tif")
    },
    **{"deep.heic": deep_heic, "deep.avif": deep_avif, "progressive.JPG": plain(progressive=True, quality=90)},
}


def upright(path):
    """Every bit of every channel, on a scale of 0 to 255."""
    with Image.open(path) as image:
        if "16" in path.stem or "48" in path.stem or "64" in path.stem:
            return np.atleast_3d(cv2.imread(str(path), cv2.IMREAD_UNCHANGED)) / 257
        return np.atleast_3d(ImageOps.exif_transpose(image).convert("RGB" if image.mode == "P" else image.mode)).astype(
            float
        )


@pytest.mark.parametrize("name", [*LOSSLESS, *LOSSY])
def test_only_the_face_changes(name, astronaut, model, tmp_path):
    source = tmp_path / name
    (LOSSLESS | LOSSY)[name](Image.fromarray(astronaut), source)
    output = mien.edit(source, model)
    before, after = upright(source), upright(output)
    assert output.name == source.stem + "-mien" + source.suffix
    assert before.shape == after.shape
    assert np.abs(before - after)[FACE][..., 0].mean() > 6
    assert np.abs(before - after)[AWAY].mean() <= (0 if name in LOSSLESS else 2)
    if "A" in Image.open(source).mode:
        assert np.abs(before - after)[..., -1].mean() <= (0 if name in LOSSLESS else 1)
    assert Image.open(output).info.get("icc_profile") == Image.open(source).info.get("icc_profile")
    assert np.linalg.norm(landmarks(source) - landmarks(astronaut), axis=1).max() < 2
    assert state(output) == "Valid"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["deep.heic", "deep.avif"])
def test_ten_bits_stay_ten(name, astronaut, model, tmp_path):
    LOSSY[name](Image.fromarray(astronaut), tmp_path / name)
    output = mien.edit(mien.edit(tmp_path / name, model, strength=0.1), model)
    if name.endswith("heic"):
        assert pillow_heif.open_heif(output).info["bit_depth"] == 10
    else:
        assert streams(output, "v")[0]["pix_fmt"].endswith("10le")


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".heic", ".avif", ".tif", ".bmp", ".gif"])
@pytest.mark.parametrize("name", ["turned-5.jpg", "CMYK.jpg", "rgba64be.png"])
def test_any_format_becomes_any_other(name, suffix, astronaut, model, tmp_path):
    (LOSSLESS | LOSSY)[name](Image.fromarray(astronaut), tmp_path / name)
    output = mien.edit(tmp_path / name, model, tmp_path / f"out{suffix}")
    shown = np.array(ImageOps.exif_transpose(Image.open(output)).convert("RGB"))
    assert np.abs(shown.astype(int) - astronaut)[AWAY].mean() < 6
    assert state(output) == "Valid"


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "RGB.jpg",
        "RGB.png",
        "RGB.tif",
        "exact.webp",
        "alpha.heic",
        "alpha.avif",
        "rgb48be.png",
        "rgb48le.tif",
        "deep.heic",
        "deep.avif",
    ],
)
def test_date_and_copyright_stay_but_place_and_thumbnails_go(name, astronaut, model, tmp_path):
    source, thumbnail = tmp_path / name, tmp_path / "thumbnail.jpg"
    (LOSSLESS | LOSSY)[name](Image.fromarray(astronaut), source)
    Image.fromarray(astronaut).resize((40, 32)).save(thumbnail)
    notes = ["-EXIF:DateTimeOriginal=2020:02:03 04:05:06", "-EXIF:Copyright=© Zoë 写真", "-XMP:Rights=All mine"]
    private = ["-EXIF:GPSLatitude=48.85", "-XMP:GPSLongitude=2.35", f"-XMP-xmp:ThumbnailImage<={thumbnail}"]
    tool(
        "exiftool",
        "-overwrite_original",
        *notes,
        *private,
        *[f"-EXIF:ThumbnailImage<={thumbnail}"] * (name == "RGB.jpg"),
        source,
    )
    assert {"GPSLatitude", "GPSLongitude"} <= set(tags(source))
    kept = tags(mien.edit(source, model))
    assert (kept["DateTimeOriginal"], kept["Copyright"], kept["Rights"]) == (
        "2020:02:03 04:05:06",
        "© Zoë 写真",
        "All mine",
    )
    assert not [name for name in kept if "GPS" in name or "Thumbnail" in name]


@pytest.mark.parametrize("loop", [None, 0, 3])
@pytest.mark.parametrize("suffix", [".gif", ".webp", ".png"])
def test_animations_keep_their_delays_and_looping(suffix, loop, astronaut, model, tmp_path):
    frames = [Image.fromarray(np.roll(astronaut, shift, 1)) for shift in (0, 2, 4, 6)]
    source = tmp_path / f"moving{suffix}"
    options = {"lossless": True} | ({} if loop is None else {"loop": loop})
    frames[0].save(source, save_all=True, append_images=frames[1:], duration=[10, 200, 50, 700], **options)
    output = mien.edit(source, model)
    assert Image.open(output).info.get("loop") == Image.open(source).info.get("loop")
    pairs = zip(*(ImageSequence.all_frames(Image.open(path)) for path in (source, output)), strict=True)
    for before, after in pairs:
        difference = np.abs(np.array(before.convert("RGB"), int) - np.array(after.convert("RGB")))
        assert after.info["duration"] == before.info["duration"]
        assert difference[AWAY].max() == 0 and difference[FACE].mean() > 6
    assert state(output) == "Valid"


@pytest.mark.slow
def test_a_real_gif_is_exact_away_from_the_face(model, tmp_path):
    source = shared("intel/head-pose-face-detection-male.gif")
    output = mien.edit(source, model, tmp_path / "out.gif")
    for before, after in zip(*(ImageSequence.Iterator(Image.open(path)) for path in (source, output)), strict=True):
        assert np.array_equal(np.array(before.convert("RGB"))[:, :40], np.array(after.convert("RGB"))[:, :40])


def test_an_animated_avif_keeps_its_frames(astronaut, model, tmp_path):
    frames = [Image.fromarray(np.roll(astronaut, shift, 1)) for shift in (0, 2)]
    frames[0].save(source := tmp_path / "moving.avif", append_images=frames[1:], duration=[40, 200], speed=10)
    shown = ImageSequence.all_frames(Image.open(mien.edit(source, model)))
    assert [frame.info["duration"] for frame in shown] == [40, 200]


def test_the_still_before_an_animated_png_is_no_frame(astronaut, model, tmp_path):
    still, *frames = (Image.fromarray(np.roll(astronaut, shift, 1)) for shift in (0, 2, 4))
    still.save(source := tmp_path / "moving.png", append_images=frames, duration=[40, 200], default_image=True)
    shown = ImageSequence.all_frames(Image.open(mien.edit(source, model)))
    assert [frame.info["duration"] for frame in shown] == [40, 200]


def test_a_deep_tiff_is_turned_upright(astronaut, model, tmp_path):
    deep = astronaut * np.uint16(257)
    tifffile.imwrite(source := tmp_path / "turned.tif", np.rot90(deep), extratags=[(274, "H", 1, 6, True)])
    assert np.array_equal(tifffile.imread(mien.edit(source, model))[AWAY], deep[AWAY])


@pytest.mark.parametrize("name", ["really a png.jpg", "写真 ü [1] $x %d.PNG", "-no-suffix", "a:b.mp4"])
def test_names_make_no_difference(name, photo, model, tmp_path):
    (tmp_path / name).write_bytes(photo.read_bytes())
    output = mien.edit(tmp_path / name, model)
    assert output.suffix.lower() == ".png"
    assert np.array_equal(Image.open(output), mien.edit(Image.open(photo), model))


def test_arrays_are_copied_and_come_back_as_arrays(astronaut, model):
    given = astronaut.copy()
    result = mien.edit(given, model)
    assert np.array_equal(given, astronaut) and result.dtype == np.uint8
    assert np.array_equal(result[AWAY], astronaut[AWAY]) and not np.array_equal(result[FACE], astronaut[FACE])


def test_quality_sets_the_encoder(photo, model, tmp_path):
    low, high = (mien.edit(photo, model, tmp_path / f"{quality}.jpg", quality=quality) for quality in (30, 98))
    assert low.stat().st_size < high.stat().st_size / 2
    assert Image.open(io.BytesIO(low.read_bytes())).size == Image.open(photo).size
