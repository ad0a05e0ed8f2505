import csv
import shutil

from PIL import Image

from tests.pictures import class_folders
from tests.running import as_options


def test_planted_faults_are_found_and_no_file_is_touched(howsure, tiny_backbone, tmp_path):
    data = class_folders(tmp_path / "data", {"red": 30, "green": 30, "<b>blue": 30})
    (data / "red" / "0.png").rename(data / "green" / "wrong.png")
    Image.open(data / "red" / "1.png").save(data / "red" / "again.jpg", quality=90)
    Image.new("RGB", (40, 30), "magenta").save(data / "red" / "not found.png")
    shutil.copy(data / "red" / "not found.png", data / "green")
    (data / "green" / "a;=1+1.jpg").touch()
    before = {file: file.read_bytes() for file in data.glob("*/*")}
    assert howsure("audit", "--data", data, "--out", tmp_path / "out", *as_options(tiny_backbone))[0] == 0
    rows = list(csv.DictReader((tmp_path / "out" / "findings.csv").open()))
    found = {(row["kind"], row["file"].removeprefix(f"{data}/")) for row in rows}
    assert (rows[0]["kind"], rows[0]["file"]) == ("label", str(data / "green" / "wrong.png"))
    assert rows[0]["detail"].startswith("looks like red")
    assert found >= {
        ("outlier", "red/not found.png"),
        ("outlier", "green/not found.png"),
        ("unreadable", "green/a;'=1+1.jpg"),
    }
    assert found & {("copy", "red/again.jpg"), ("copy", "red/1.png")} and len(found) <= 10
    report = (tmp_path / "out" / "report.html").read_text()
    assert "green/wrong.png" in report and str(tmp_path) not in report and "<b>blue" not in report
    assert {file: file.read_bytes() for file in data.glob("*/*")} == before
