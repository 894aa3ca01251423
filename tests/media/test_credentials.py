import getpass
import io
import json
import stat
import subprocess
import sys

import c2pa
import pytest
from PIL import Image
from support import ffmpeg, linux_only, posix_only, run_mien, state, tool

import mien
from mien.media.credentials.keys import load_signer
from mien.media.credentials.manifest import Signer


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


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".jpg", ".bmp", ".mp4", ".mkv"])
def test_a_change_after_signing_is_told(suffix, photo, clip, model, tmp_path):
    output = mien.edit(photo if suffix in (".jpg", ".bmp") else clip, model, tmp_path / f"out{suffix}")
    assert output.with_suffix(".c2pa").exists() == (suffix in (".bmp", ".mkv"))
    assert mien.inspect(output)["credentials"]["changed_since_signing"] is False
    content = bytearray(output.read_bytes())
    content[-500] ^= 1
    output.write_bytes(content)
    result = run_mien("inspect", output)
    assert (
        result.returncode == 1 and "changed since signing: yes" in result.stdout and "state: Invalid" in result.stdout
    )


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".png", ".bmp", ".mp4", ".mkv"])
def test_a_signed_source_becomes_an_ingredient(suffix, photo, clip, model, tmp_path):
    first = mien.edit(photo if suffix in (".png", ".bmp") else clip, model, tmp_path / f"first{suffix}", strength=0.1)
    credentials = mien.inspect(mien.edit(first, model))["credentials"]
    assert (credentials["state"], credentials["earlier_manifests"]) == ("Valid", 1)


CAPTURE = {
    "action": "c2pa.created",
    "digitalSourceType": "http://cv.iptc.org/newscodes/digitalsourcetype/digitalCapture",
}


def sign_as_camera(photo, path, *assertions, action=CAPTURE, ingredient=None, **fields):
    actions = {"label": "c2pa.actions", "data": {"actions": [action]}}
    builder = c2pa.Builder({"assertions": [actions, *assertions], **fields})
    if ingredient:
        builder.add_ingredient({"title": ingredient, "relationship": "inputTo"}, "image/png", photo.open("rb"))
    with photo.open("rb") as unsigned, path.open("w+b") as signed:
        builder.sign(load_signer(None, None), "image/png", unsigned, signed)
    return path


def sign_step(path, edit, source=None, overwrite=False):
    """A tiny picture that says `edit` was done to `source`."""
    kind = Image.registered_extensions()[path.suffix]
    Image.new("RGB", (16, 16), len(edit)).save(content := io.BytesIO(), kind)
    sources = [(source, Image.registered_extensions()[source.suffix])] if source else []
    Signer([edit], None, None, overwrite=overwrite).publish_content(content.getvalue(), path, sources)
    return path


def credentials_of(path):
    return mien.inspect(path)["credentials"]


def tamper(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


def test_a_cameras_manifest_loses_its_thumbnail_position_and_serial_number(photo, model, tmp_path):
    context = {"@context": {"exif": "http://ns.adobe.com/exif/1.0/"}}
    place = {"label": "stds.exif", "kind": "Json", "data": context | {"exif:GPSLatitude": "48,51.123N"}}
    maker = {"label": "com.example.camera", "data": {"body": "SN-4471"}}
    source = sign_as_camera(photo, tmp_path / "camera.png", place, maker)
    output = mien.edit(mien.edit(source, model, strength=0.1), model)
    pictures = [path.read_bytes().count(b"\x89PNG") + path.read_bytes().count(b"JFIF") for path in (source, output)]
    assert pictures == [2, 1]
    for private in (b"48,51", b"SN-4471"):
        assert private in source.read_bytes() and private not in output.read_bytes()
    store = store_of(output)
    assert (store["validation_state"], len(store["manifests"])) == ("Valid", 3)


@pytest.mark.parametrize(
    "fields",
    [
        {"title": "Ann at home.jpg"},
        {"title": "Ann at home"},
        {"ingredient": "C:\\Photos\\Ann at home (2).CR3"},
        {"action": CAPTURE | {"description": "Saved as Ann at home.png"}},
    ],
)
def test_file_names_leave_earlier_credentials_and_their_history_stays(fields, photo, tmp_path):
    source = sign_as_camera(photo, tmp_path / "Ann at home.png", **fields)
    output = sign_step(tmp_path / "b.jpg", "Enlarged", sign_step(tmp_path / "a.jpg", "Older", source))
    assert b"Ann at home" in source.read_bytes() and b"Ann at home" not in output.read_bytes()
    credentials = credentials_of(output)
    assert store_of(output)["validation_state"] == "Valid" and not credentials["warnings"]
    assert credentials["history"][0]["source_types"] == ["digitalCapture"]
    assert credentials["edits"][1:] == ["Older", "Enlarged"]


@pytest.mark.parametrize("forged", [b"Older", b"Enlarged", b"mien (self-signed)"])
def test_a_forged_manifest_is_told_and_not_repeated(forged, tmp_path):
    output = sign_step(tmp_path / "b.jpg", "Enlarged", sign_step(tmp_path / "a.jpg", "Older"))
    tamper(output, forged, b"X" * len(forged))
    credentials = credentials_of(output)
    assert credentials["changed_since_signing"] and "altered after signing" in credentials["warnings"][0]
    assert "XXX" not in json.dumps(credentials)


BREAKS = {
    "pixels": lambda path: path.write_bytes(path.read_bytes() + b"more"),
    "words": lambda path: tamper(path, b"Older", b"Newer"),
    "claim": lambda path: tamper(path, b"instanceID", b"\xff" * 10),
    "assertion": lambda path: tamper(path, b"c2pa.hash.data\0", b"c2pa.hash.xxxx\0"),
    "signature": lambda path: tamper(path, b"self-signed", b"self-singed"),
}


@pytest.mark.parametrize("suffix", [".jpg", ".bmp"])
@pytest.mark.parametrize("broken", BREAKS)
def test_a_broken_source_is_edited_and_the_break_stays_in_the_history(broken, suffix, tmp_path):
    source = sign_step(tmp_path / f"a{suffix}", "Older")
    BREAKS[broken](source.with_suffix(".c2pa") if suffix == ".bmp" and broken != "pixels" else source)
    assert credentials_of(source)["warnings"]
    output = sign_step(tmp_path / "c.jpg", "Smile", sign_step(tmp_path / "b.jpg", "Enlarged", source))
    credentials = credentials_of(output)
    assert store_of(output)["validation_state"] == "Valid" and not credentials["changed_since_signing"]
    assert [bool(step["problems"]) for step in credentials["history"]] == [True, False, False]
    assert credentials["edits"][-2:] == ["Enlarged", "Smile"] and "Newer" not in credentials["edits"]


@pytest.mark.slow
def test_inspect_prints_every_step_and_fails_on_a_break(tmp_path):
    source = sign_step(tmp_path / "a.jpg", "Older")
    whole = run_mien("inspect", sign_step(tmp_path / "b.jpg", "Enlarged", source))
    assert whole.returncode == 0 and "signer: unknown" in whole.stdout
    assert whole.stdout.index("edits: Older") < whole.stdout.index("edits: Enlarged")
    BREAKS["pixels"](source)
    broken = run_mien("inspect", sign_step(tmp_path / "c.jpg", "Enlarged", source))
    assert broken.returncode == 1 and "Valid" not in broken.stdout
    assert "comes from a file that has changed since it was signed" in broken.stderr


def test_a_sidecar_has_the_standard_name_where_that_is_free(tmp_path):
    def sidecars():
        return sorted(path.name for path in tmp_path.glob("*.c2pa"))

    first = sign_step(tmp_path / "a.bmp", "First")
    sign_step(first, "First again", overwrite=True)
    assert sidecars() == ["a.c2pa"] and credentials_of(first)["edits"] == ["First again"]
    first = first.rename(tmp_path / "a.dib")
    Image.new("RGB", (16, 16)).save(unsigned := tmp_path / "a.png")
    second = sign_step(tmp_path / "a.bmp", "Second", overwrite=True)
    assert sidecars() == ["a.bmp.c2pa", "a.c2pa"] and credentials_of(unsigned) is None
    assert [credentials_of(path)["edits"] for path in (first, second)] == [["First again"], ["Second"]]
    with pytest.raises(mien.FileError, match="already exists"):
        sign_step(second, "Third")
    assert credentials_of(second)["state"] == "Valid"


SIGN_UNDER_LIMITS = """
import io, resource, sys
from pathlib import Path
from mien import FileError
from mien.media.credentials.manifest import Signer
signer, content = Signer(["edit"], None, None), Path(sys.argv[2]).read_bytes()
for limit in (len(content) + 100, len(content) - 1, len(content) // 3):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    try:
        signer.publish(io.BytesIO(content), sys.argv[1], Path("draft"), Path("out"), [])
    except FileError as error:
        print(error)
"""


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize("kind", ["PNG", "mp4"])
def test_a_size_limit_is_given_as_the_cause(kind, clip, photo, tmp_path):
    command = [sys.executable, "-c", SIGN_UNDER_LIMITS, kind, photo if kind == "PNG" else clip]
    messages = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert messages.count("(File too large)") == 3 and not (tmp_path / "out").exists()


def test_an_unsigned_file_has_no_credentials(photo):
    assert mien.inspect(photo)["credentials"] is None


def test_the_key_is_made_once_for_its_owner_alone(photo, model, tmp_path, monkeypatch):
    monkeypatch.setenv("MIEN_HOME", str(tmp_path / "home"))
    mien.edit(photo, model, tmp_path / "one.jpg")
    (key,) = (tmp_path / "home").iterdir()
    first = key.read_bytes()
    mien.edit(photo, model, tmp_path / "two.jpg")
    assert key.read_bytes() == first and (sys.platform == "win32" or stat.S_IMODE(key.stat().st_mode) == 0o600)


@pytest.mark.slow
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


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize(("kind", "suffix"), [("mp4", ".mp4"), ("matroska", ".mkv")])
def test_a_long_video_is_not_held_in_memory_to_be_signed(kind, suffix, clip, tmp_path):
    source, output = tmp_path / f"long{suffix}", tmp_path / f"signed{suffix}"
    ffmpeg("-stream_loop", -1, "-i", clip, "-c", "copy", "-fs", "60M", "-an", source)
    # Through a shell that forks, as a direct child would inherit this process's peak.
    command = ["sh", "-c", '"$@"; true', "sh", sys.executable, "-c", SIGN_AND_PRINT_PEAK, kind, source, output]
    assert int(subprocess.check_output(command)) < 35_000 and state(output) == "Valid"
