import getpass
import json
import stat
import subprocess
import sys

import c2pa
import pytest
from support import ffmpeg, run_mien, state, tool

import mien
from mien.media.credentials.keys import load_signer


def store_of(path):
    with c2pa.Reader(path) as reader:
        return json.loads(reader.json())


def test_the_manifest_names_the_model_and_nothing_private(photo, model, tmp_path):
    output = mien.edit(photo, model, tmp_path / "secret-name.jpg")
    store = store_of(output)
    text = json.dumps(store)
    assert store["validation_state"] == "Valid"
    assert "compositeWithTrainedAlgorithmicMedia" in text and mien.inspect(model)["sha256"] in text
    for private in (str(tmp_path), str(model.parent), "secret-name", photo.stem, f'"{getpass.getuser()}"', "thumbnail"):
        assert private not in text and private.encode() not in output.read_bytes()


@pytest.mark.parametrize("suffix", [".jpg", ".bmp", ".mp4", ".mkv"])
def test_a_change_after_signing_is_told(suffix, photo, clip, model, tmp_path):
    output = mien.edit(photo if suffix in (".jpg", ".bmp") else clip, model, tmp_path / f"out{suffix}")
    assert output.with_name(output.name + ".c2pa").exists() == (suffix in (".bmp", ".mkv"))
    assert mien.inspect(output)["credentials"]["changed_since_signing"] is False
    content = bytearray(output.read_bytes())
    content[-500] ^= 1
    output.write_bytes(content)
    result = run_mien("inspect", output)
    assert (
        result.returncode == 1 and "changed since signing: yes" in result.stdout and "state: Invalid" in result.stdout
    )


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".mp4", ".mkv"])
def test_a_signed_source_becomes_an_ingredient(suffix, photo, clip, model, tmp_path):
    first = mien.edit(photo if suffix in (".png", ".bmp") else clip, model, tmp_path / f"first{suffix}", strength=0.1)
    credentials = mien.inspect(mien.edit(first, model))["credentials"]
    assert (credentials["state"], credentials["earlier_manifests"]) == ("Valid", 1)


def test_a_cameras_manifest_loses_its_thumbnail_and_position(photo, model, tmp_path):
    capture = {
        "action": "c2pa.created",
        "digitalSourceType": "http://cv.iptc.org/newscodes/digitalsourcetype/digitalCapture",
    }
    place = {
        "label": "stds.exif",
        "kind": "Json",
        "data": {"@context": {"exif": "http://ns.adobe.com/exif/1.0/"}, "exif:GPSLatitude": "48,51.123N"},
    }
    builder = c2pa.Builder({"assertions": [{"label": "c2pa.actions", "data": {"actions": [capture]}}, place]})
    with photo.open("rb") as unsigned, (source := tmp_path / "camera.png").open("w+b") as signed:
        builder.sign(load_signer(None, None), "image/png", unsigned, signed)
    output = mien.edit(mien.edit(source, model, strength=0.1), model)
    pictures = [path.read_bytes().count(b"\x89PNG") + path.read_bytes().count(b"JFIF") for path in (source, output)]
    assert pictures == [2, 1] and b"48,51" in source.read_bytes() and b"48,51" not in output.read_bytes()
    credentials = mien.inspect(output)["credentials"]
    assert (credentials["state"], credentials["earlier_manifests"]) == ("Valid", 2)


def test_an_unsigned_file_has_no_credentials(photo):
    assert mien.inspect(photo)["credentials"] is None


def test_the_key_is_made_once_for_its_owner_alone(photo, model, tmp_path, monkeypatch):
    monkeypatch.setenv("MIEN_HOME", str(tmp_path / "home"))
    mien.edit(photo, model, tmp_path / "one.jpg")
    (key,) = (tmp_path / "home").iterdir()
    first = key.read_bytes()
    mien.edit(photo, model, tmp_path / "two.jpg")
    assert stat.S_IMODE(key.stat().st_mode) == 0o600 and key.read_bytes() == first


@pytest.mark.parametrize("kind", [("rsa:2048",), ("ec", "-pkeyopt", "ec_paramgen_curve:P-384")])
def test_users_sign_with_their_own_certificate(kind, photo, model, tmp_path):
    authority, authority_key, certificate, key = (
        tmp_path / name for name in ("ca.pem", "ca.key", "leaf.pem", "leaf.key")
    )
    request = ("req", "-x509", "-nodes", "-newkey", *kind)
    tool("openssl", *request, "-subj", "/O=Test authority", "-keyout", authority_key, "-out", authority)
    extensions = ("basicConstraints=CA:FALSE", "keyUsage=digitalSignature", "extendedKeyUsage=emailProtection")
    tool(
        *(
            "openssl",
            *request,
            "-subj",
            "/O=Test studio/CN=Studio",
            "-CA",
            authority,
            "-CAkey",
            authority_key,
            "-keyout",
            key,
        ),
        *("-out", certificate, *(part for extension in extensions for part in ("-addext", extension))),
    )
    output = mien.edit(photo, model, tmp_path / "out.jpg", certificate=certificate, key=key)
    credentials = mien.inspect(output)["credentials"]
    assert (credentials["state"], credentials["signer"]) == ("Valid", "Test studio")
    with pytest.raises(mien.FileError, match="is not the key"):
        mien.edit(photo, model, tmp_path / "other.jpg", certificate=certificate, key=authority_key)
    with pytest.raises(mien.FileError, match=r"ca\.pem"):
        mien.edit(photo, model, tmp_path / "other.jpg", certificate=authority, key=authority_key)


SIGN_AND_PRINT_PEAK = """
import resource, sys
from pathlib import Path
from mien.media.credentials.manifest import Signer
source, output = map(Path, sys.argv[2:])
signer, before = Signer(["edit"], None, None), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
signer.publish(source.open("rb"), sys.argv[1], output.with_suffix(".draft"), output, [])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory in Linux's units")
@pytest.mark.parametrize(("kind", "suffix"), [("mp4", ".mp4"), ("matroska", ".mkv")])
def test_a_long_video_is_not_held_in_memory_to_be_signed(kind, suffix, clip, tmp_path):
    source, output = tmp_path / f"long{suffix}", tmp_path / f"signed{suffix}"
    ffmpeg("-stream_loop", -1, "-i", clip, "-c", "copy", "-fs", "60M", "-an", source)
    # Through a shell that forks, as a direct child would inherit this process's peak.
    command = ["sh", "-c", '"$@"; true', "sh", sys.executable, "-c", SIGN_AND_PRINT_PEAK, kind, source, output]
    assert int(subprocess.check_output(command)) < 35_000 and state(output) == "Valid"
