"""Each input's gain map is its own picture in grey, so an old face would be plain to see in it."""

import io
import struct

import numpy as np
import pillow_heif
import pytest
from PIL import Image
from support import state, tags, tool

import mien

FACE, AWAY = np.s_[48:76, 68:92], np.s_[:, 120:]  # at half size
XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/" '
    'xmlns:HDRGainMap="http://ns.apple.com/HDRGainMap/1.0/" xmlns:GCamera="http://ns.google.com/photos/1.0/camera/" '
    'xmlns:GDepth="http://ns.google.com/photos/1.0/depthmap/" {}/></rdf:RDF></x:xmpmeta>'
)
ISO = struct.pack(">HHB4I10I", 0, 0, 0x40, 0, 1, 2, 1, 0, 1, 2, 1, 1, 1, 1, 64, 1, 64)
APPLE_NOTE = (
    b"Apple iOS\0\0\1MM" + struct.pack(">HHHIIHHIIIii", 2, 33, 10, 1, 44, 43, 2, 11, 52, 0, 3, 2) + b"Elm Street\0"
)


def make_segment(marker, body):
    return struct.pack(">BBH", 255, marker, len(body) + 2) + body


def describe(attributes):
    packet = XMP if "GDepth" in attributes else XMP.replace("depthmap", "other")
    return make_segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0" + packet.format(attributes).encode())


DESCRIPTIONS = {
    "adobe": describe('hdrgm:Version="1.0" hdrgm:GainMapMax="2" hdrgm:HDRCapacityMax="2" dc:title="Elm Street"'),
    "apple": describe('HDRGainMap:HDRGainMapVersion="65536"'),
    "iso": make_segment(0xE2, b"urn:iso:std:iso:ts:21496:-1\0" + ISO),
}


def save_hdr(path, pixels, description, orientation=1):
    image, exif = Image.fromarray(pixels), Image.Exif()
    exif.update({0x010F: "Apple", 0x0112: orientation, 0x8769: {0x927C: APPLE_NOTE}})
    gain = image.convert("L").reduce(2)
    gain.encoderinfo = {"extra": description, "quality": 95}
    image.save(path, "MPO", save_all=True, append_images=[gain], quality=95, exif=exif)
    return path


def read_gain(path):
    return tool("exiftool", "-b", "-MPImage2", path)


def check_follows(gain, shown, original):
    gain = np.array(gain.convert("L").resize((160, 128), Image.BOX), int)
    new, old = (np.array(each.convert("L").resize((160, 128), Image.BOX), int) for each in (shown, original))
    assert np.abs(gain - old)[AWAY].mean() < 3
    assert np.abs(gain - new)[FACE].mean() < 3 and np.abs(gain - old)[FACE].mean() > 20


@pytest.mark.parametrize("kind", DESCRIPTIONS)
def test_a_gain_map_follows_the_edit(kind, astronaut, model, tmp_path):
    output = mien.edit(save_hdr(tmp_path / "hdr.jpg", astronaut, DESCRIPTIONS[kind]), model)
    gain, found = read_gain(output), tags(output)
    check_follows(Image.open(io.BytesIO(gain)), Image.open(output), Image.fromarray(astronaut))
    assert output.read_bytes().endswith(gain) and b"Elm Street" not in output.read_bytes()
    first = Image.open(output)._getmp()[0xB002][0]
    assert first["Size"] + len(gain) == output.stat().st_size and state(output) == "Valid"
    if kind == "adobe":
        assert found["DirectoryItemLength"] == len(gain) and b'hdrgm:GainMapMax="2"' in gain
    elif kind == "apple":
        assert found["HDRHeadroom"] == 1.5 and b"HDRGainMapVersion" in gain
    else:
        assert ISO in gain


def test_a_gain_map_is_enlarged_with_its_picture(astronaut, tmp_path):
    small = np.ascontiguousarray(astronaut[::4, ::4])
    output = mien.upscale(save_hdr(tmp_path / "hdr.jpg", small, DESCRIPTIONS["adobe"]), scale=2)
    gain = np.array(Image.open(io.BytesIO(read_gain(output))), int)
    assert np.abs(gain - np.array(Image.fromarray(small).convert("L"))).mean() < 10


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "suffix"), [("apple", ".heic"), ("iso", ".heic"), ("iso", ".avif")])
def test_a_turned_gain_map_goes_into_heif_and_back(kind, suffix, astronaut, model, tmp_path):
    source = save_hdr(tmp_path / "hdr.jpg", np.rot90(astronaut), DESCRIPTIONS[kind], orientation=6)
    between = mien.edit(source, model, tmp_path / f"between{suffix}", strength=0.05)
    if kind == "apple":
        picture = pillow_heif.open_heif(between)[0]
        (number,) = picture.info["aux"]["urn:com:apple:photo:2020:aux:hdrgainmap"]
        assert picture.get_aux_image(number).size == (160, 128)
    output = mien.edit(between, model, tmp_path / "out.jpg")
    check_follows(Image.open(io.BytesIO(read_gain(output))), Image.open(output), Image.fromarray(astronaut))
    assert state(between) == "Valid" and (ISO in read_gain(output)) == (kind == "iso")


def test_a_lost_gain_map_is_reported(astronaut, model, tmp_path, caplog):
    mien.edit(save_hdr(tmp_path / "hdr.jpg", astronaut, DESCRIPTIONS["adobe"]), model, tmp_path / "out.png")
    assert "cannot hold this photo's HDR gain map" in caplog.text


def test_motion_clips_and_depth_maps_go_with_a_message(astronaut, model, tmp_path, caplog):
    source = save_hdr(tmp_path / "live.jpg", astronaut, describe('GDepth:Format="RangeLinear"'))
    source.write_bytes(source.read_bytes() + b"\0\0\0\x18ftypmp42 the clip")
    content = mien.edit(source, model).read_bytes()
    assert "motion clip, depth map" in caplog.text
    assert b"the clip" not in content and content.count(b"\xff\xd8\xff") == 1
