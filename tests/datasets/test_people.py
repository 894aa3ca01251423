import pytest

from mien.datasets.people import read_people

HQ_LIST = {"CelebA-HQ-identity.txt": "0.jpg 7\r\n1.jpg 3\r\n2.jpg 7\r\n"}


@pytest.mark.parametrize(
    ("lists", "photos", "expected"),
    [
        (HQ_LIST, ["img/0", "img/1", "img/2"], [["0", "2"], ["1"]]),
        ({"fairface_label_train.csv": ""}, ["train/a", "train/b", "val/c"], [["a"], ["b"]]),
        ({}, ["001/frontal/a", "001/profile/b", "002/frontal/c"], [["a", "b"], ["c"]]),
    ],
    ids=["CelebA-HQ", "FairFace", "CFP"],
)
def test_each_set_is_read_as_its_publisher_lays_it_out(lists, photos, expected, tmp_path):
    for name, text in (lists | {f"{photo}.jpg": "" for photo in photos}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert [[path.stem for path in person] for person in read_people(tmp_path)] == expected
