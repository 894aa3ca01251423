"""The bundled models, on real faces."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image
from support import ffmpeg, flat_model, landmarks, run_mien, shared, shown_frames, state

import mien
from mien.analysis.analyser import FaceAnalyser
from mien.analysis.track import smooth_points, track_faces
from mien.core.face import MIRRORED, estimate_pose, measure_eyes, measure_span, outline_jaw
from mien.core.geometry import transform
from mien.media.canvas import Canvas, Frame
from mien.model_files.store import WEIGHTS

# Model-labelled, from an enlargement of the astronaut's portrait.
EYES_AND_MOUTH = {(36, 42): (139.5, 101), (42, 48): (183, 103.5), (48, 68): (159.5, 145)}


def followed(pictures, analyser=None):
    frames = (Frame(Canvas.of(np.ascontiguousarray(each)), index) for index, each in enumerate(pictures))
    return [faces for _, faces in track_faces(frames, analyser or FaceAnalyser())]


def test_json_follows_its_contract(photo):
    (line,) = run_mien("detect", photo, "--json").stdout.splitlines()
    found = json.loads(line)
    (face,) = found["faces"]
    assert (found["file"], found["frame"], found["time"], face["track"]) == (str(photo), 0, 0, 0) and face[
        "score"
    ] > 0.7
    for (first, last), place in EYES_AND_MOUTH.items():
        assert np.mean(face["landmarks"][first:last], axis=0) == pytest.approx(place, abs=3)
        assert all(face["box"][axis] < place[axis] < face["box"][axis + 2] for axis in (0, 1))


@pytest.mark.parametrize("degrees", [30, 90, 180, 250])
def test_a_face_is_found_at_any_tilt(degrees, astronaut):
    matrix = np.vstack([cv2.getRotationMatrix2D((160, 120), -degrees, 1), [0, 0, 1]])
    points = landmarks(cv2.warpAffine(astronaut, matrix[:2], (320, 256)))
    assert np.linalg.norm(points - transform(matrix, landmarks(astronaut)), axis=1).mean() < 1.5
    assert (estimate_pose(points)["roll"] - degrees + 180) % 360 - 180 == pytest.approx(0, abs=8)


@pytest.mark.parametrize(
    ("window", "scale"), [((0, 0, 320, 256), 0.25), ((115, 75, 205, 175), 12), ((140, 0, 320, 256), 2)]
)
def test_small_faces_close_ups_and_cut_faces_are_found(window, scale, astronaut):
    part = Image.fromarray(astronaut).crop(window)
    (face,) = next(mien.detect(part.resize((int(part.width * scale), int(part.height * scale))))).faces
    assert face.landmarks[30] / scale + window[:2] == pytest.approx(landmarks(astronaut)[30], abs=5)


@pytest.mark.parametrize("frames", [1, 3])
def test_the_box_of_a_face_at_the_edge_lies_inside_the_picture(frames, astronaut):
    for (face,) in followed([astronaut[85:, 130:]] * frames):
        assert face.box[:2].tolist() == [0, 0] and (face.box[2:] < (190, 171)).all()


@pytest.mark.parametrize("detector", ["hog", "mtcnn"])
def test_the_reference_detectors_lead_to_the_same_points(detector, astronaut):
    points = next(mien.detect(astronaut, detector=detector)).faces[0].landmarks
    assert np.linalg.norm(points - landmarks(astronaut), axis=1).mean() < 0.5
    assert not next(mien.detect(np.zeros((5, 90, 3), np.uint8), detector=detector)).faces


def test_pose_mirrors_with_the_face():
    frames = mien.detect(shared("intel/head-pose-face-detection-female.gif"))
    points = max(
        (face.landmarks for found in frames for face in found.faces), key=lambda each: estimate_pose(each)["yaw"]
    )
    assert estimate_pose(points)["yaw"] > 15 and points[30, 0] > points[[0, 16], 0].mean()
    assert estimate_pose(points[MIRRORED] * [-1, 1])["yaw"] == pytest.approx(-estimate_pose(points)["yaw"])


@pytest.mark.slow
def test_a_profile_reads_as_one_and_keeps_its_far_side_behind_the_face():
    video = ffmpeg("-i", shared("wild/moving.mp4"), "-vf", "fps=1", "-pix_fmt", "rgb24", "-f", "rawvideo", "-")
    frames = np.frombuffer(video, np.uint8).reshape(-1, 720, 1280, 3)
    face = max((face for found in mien.detect(list(frames)) for face in found.faces), key=lambda f: abs(f.pose["yaw"]))
    assert abs(face.pose["yaw"]) > 65 and abs(face.pose["pitch"]) < 30 and abs(face.pose["roll"]) < 30
    ahead = face.landmarks[:, 0] * np.sign(face.pose["yaw"])
    assert ahead[:27].max() < ahead[30] and measure_eyes(face.landmarks) < measure_span(face.landmarks) / 2


def test_only_hidden_jaw_points_are_brought_to_the_outline(astronaut):
    points = landmarks(astronaut)
    assert np.array_equal(outline_jaw(points), points)
    turned = points.copy()
    turned[9:17] = points[7::-1] + np.array([10, 0])
    outlined = outline_jaw(turned)
    assert np.allclose(outlined[:9], points[:9]) and np.allclose(outlined[17:], points[17:])
    assert (outlined[12:17, 0] > points[30, 0]).all() and np.allclose(outline_jaw(outlined), outlined)


@pytest.mark.slow
def test_the_chosen_person_keeps_the_edit_when_dark_skinned_people_trade_places(model, tmp_path):
    source, person = shared("faults/trade-places.mp4"), shared("london/neutral/099_03.jpg")
    change = np.abs(shown_frames(mien.edit(source, model, tmp_path / "a.mp4", only=person)) - shown_frames(source))
    left, right = ((half > 12).mean(axis=(1, 2)) > 0.02 for half in np.split(change, 2, axis=2))
    assert (left != right).all() and left[:12].tolist() == right[12:].tolist() == [left[0]] * 12


def test_a_still_face_does_not_jitter(astronaut):
    noise = np.random.default_rng(0).normal(0, 2, (20, *astronaut.shape))
    points = np.array([faces[0].landmarks for faces in followed((astronaut + noise).clip(0, 255).astype(np.uint8))])
    assert np.linalg.norm(np.diff(points, axis=0), axis=2).mean() < 0.002 * measure_eyes(points[0])


def test_a_fast_face_is_followed_without_lag(astronaut):
    shifts = [round(70 * np.sin(step / 3)) for step in range(24)]
    frames = followed(np.roll(astronaut, shift, 1) for shift in shifts)
    assert [[face.track for face in faces] for faces in frames] == [[0]] * len(shifts)
    assert [faces[0].landmarks[:, 0].mean() - landmarks(astronaut)[:, 0].mean() for faces in frames] == pytest.approx(
        shifts, abs=1
    )


def test_smoothing_leaves_steady_movement_and_blinks_alone():
    points = np.zeros((68, 2))
    assert np.allclose(smooth_points(points, [(points - 5, points + 5)], 100), points)
    assert np.allclose(smooth_points(points, [(points + 4, points + 4)], 100), points, atol=0.01)


def test_a_newcomer_is_caught_from_the_first_frame_and_a_gap_is_bridged(astronaut, hopper):
    hidden, empty = astronaut.copy(), np.full_like(hopper, hopper.mean())
    hidden[65:185, 110:215] = 128
    frames = followed(
        np.hstack([hidden if step in (20, 21) else astronaut, hopper if step >= 5 else empty]) for step in range(40)
    )
    assert [[face.track for face in faces] for faces in frames] == [[0]] * 5 + [[0, 1]] * 35
    assert min(faces[0].confidence for faces in frames) > 0.75  # or a look would fade in the gap


@pytest.fixture(scope="module")
def pair(astronaut, hopper):
    """Two faces of one size, in one place in their halves."""
    return astronaut[:224, 48:272], cv2.resize(hopper[:236, 14:250], (224, 224))


def test_only_the_chosen_person_changes_even_when_they_trade_places(pair, photo, model, tmp_path):
    for step in range(30):
        Image.fromarray(np.hstack(pair if step < 17 else pair[::-1])).save(tmp_path / f"{step:02d}.png")
    ffmpeg("-i", tmp_path / "%02d.png", "-crf", 10, "-pix_fmt", "yuv420p", source := tmp_path / "two.mp4")
    difference = np.abs(shown_frames(mien.edit(source, model, only=photo), 224) - shown_frames(source, 224))[:, 45:75]
    left, right = (difference[..., middle - 12 : middle + 12].mean(axis=(1, 2)) > 5 for middle in (56, 168))
    assert left.tolist() == [True] * 17 + [False] * 13 and right.tolist() == [False] * 17 + [True] * 13


def test_look_alikes_who_trade_places_do_not_trade_tracks(pair):
    analyser = FaceAnalyser()
    analyser.embedder.threshold = -1  # so that each would pass for the other
    frames = followed((np.hstack(pair if step < 5 else pair[::-1]) for step in range(10)), analyser)
    before, after = ({face.landmarks[30, 0] < 224: face.track for face in frames[at]} for at in (4, 5))
    assert len(after) == 2 and all(before[side] != after[side] for side in after)


def test_a_dissolve_into_someone_else_starts_a_new_track(pair):
    shift = (landmarks(pair[0]) - landmarks(pair[1])).mean(axis=0).round().astype(int)
    other = np.roll(pair[1], shift, (1, 0))
    shares = np.linspace(-1, 2, 60).clip(0, 1)
    frames = followed(cv2.addWeighted(pair[0], 1 - share, other, share, 0) for share in shares)
    assert frames[0][0].track != frames[-1][0].track


def test_an_edit_that_finds_nobody_chosen_fails(hopper, photo, model):
    with pytest.raises(mien.NoFaceError, match="none to change"):
        mien.edit(hopper, model, only=photo)


def test_what_covers_a_face_stays_in_front(astronaut, model):
    covered = astronaut.copy()
    covered[125:, 168:192] = (30, 30, 35)
    difference = np.abs(mien.edit(covered, model, color="none").astype(int) - covered)
    assert difference[132:165, 173:188].max() <= 3 and difference[110:135, 135:160].mean() > 20


def test_chained_edits_see_each_others_work(astronaut, tmp_path):
    grey, darker = (
        flat_model(tmp_path / "grey.onnx", level=200),
        flat_model(tmp_path / "darker.onnx", gain=0.5, level=0),
    )
    assert mien.edit(astronaut, [grey, darker], color="none")[120, 160].tolist() == pytest.approx([100] * 3, abs=6)


def test_corrected_faces_are_reused(pair, model, tmp_path):
    Image.fromarray(both := np.hstack(pair)).save(source := tmp_path / "two.png")
    found = json.loads(run_mien("detect", source, "--json").stdout)
    found["faces"] = [face for face in found["faces"] if face["box"][0] > 224]
    (faces := tmp_path / "faces.jsonl").write_bytes(b"\xef\xbb\xbf" + json.dumps(found).encode() + b"\r\n\r\n")
    changed = (np.array(Image.open(mien.edit(source, model, faces=faces))) != both).any(axis=(0, 2))
    assert changed[224:].any() and not changed[:224].any()
    faces.write_text(json.dumps(found | {"faces": [{"landmarks": [[1, 2]]}]}))
    with pytest.raises(mien.FileError, match=r"line 1 .* 68 pairs"):
        mien.edit(source, model, faces=faces, overwrite=True)


def test_overlays_are_drawn_on_photos_and_video(photo, clip, tmp_path):
    for source in (photo, clip):
        assert run_mien("detect", source, "-o", output := tmp_path / source.name).returncode == 0
        assert (
            np.abs(shown_frames(output) - shown_frames(source)).max(axis=(1, 2)).min() > 20 and state(output) == "Valid"
        )


def test_extract_sorts_people_and_drops_copies_and_blur(astronaut, hopper, tmp_path):
    (tmp_path / "in").mkdir()
    pictures = {
        "a": astronaut,
        "copy": astronaut,
        "mirror": astronaut[:, ::-1],
        "blur": cv2.GaussianBlur(astronaut, (0, 0), 2.5),
        "h": hopper,
    }
    for name, picture in pictures.items():
        Image.fromarray(picture).save(tmp_path / "in" / f"{name}.png")
    people = mien.extract(tmp_path / "in", tmp_path / "out")
    kept = [{path.stem.split("-")[1].replace("copy", "a") for path in person.iterdir()} for person in people]
    assert kept == [{"a", "mirror"}, {"h"}] and len(list(people[0].iterdir())) == 2
    assert Image.open(tmp_path / "out" / "contact-sheet.jpg").height == 2 * 96


def test_every_bundled_model_is_small_and_accounted_for():
    sizes = [path.stat().st_size for path in WEIGHTS.glob("*.onnx")]
    assert max(sizes) <= 12e6 and sum(sizes) <= 64e6
    for card in mien.models():
        command = card["training"]["command"].split()
        assert command[:2] == ["mien", "train"] and card["name"] in command and "non-commercial" in card["licence"]
