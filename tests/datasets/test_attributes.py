import pytest

import mien
from mien.datasets.attributes import split_by

TABLES = {
    "list.txt": "2\nHat Male\na.jpg -1  1\nb.jpg  1  1\nc.jpg 1 -1\nabsent.jpg 1 1\n",
    "excel.csv": "file;Hat;Male\na.jpg;no;yes\nb.jpg;yes;yes\n;;\nc.jpg;yes;no\n",
    "list.CSV": 'image_id,"Hat",Male\na.jpg,0,1\n"b.jpg", TRUE,1\n\nc.jpg,1,0\n',
}


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_table_splits_photos_that_are_otherwise_alike(name, saved, tmp_path):
    for stem in "abc":
        (tmp_path / f"{stem}.png").touch()
    (table := tmp_path / name).write_bytes(saved(TABLES[name]))
    assert split_by(tmp_path, table, "hat") == ([tmp_path / "a.png"], [tmp_path / "b.png"])
    with pytest.raises(mien.FileError, match=r"no column 'Cap'.*Hat, Male"):
        split_by(tmp_path, table, "Cap")
    table.write_bytes(saved(TABLES[name].replace("c.jpg", "c.jpg ;x,x")))
    with pytest.raises(mien.FileError, match="line 5"):
        split_by(tmp_path, table, "Hat")
