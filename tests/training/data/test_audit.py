import csv
import shutil
from pathlib import Path

from PIL import Image

from howsure.reports.audit import write_audit
from tests.pictures import blot, class_folders
from tests.running import as_options
from training.data.audit import Audit, Finding
from training.data.sources import File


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
    assert rows[0]["detail"].startswith("looks like 'red'")
    assert found >= {
        ("outlier", "red/not found.png"),
        ("outlier", "green/not found.png"),
        ("unreadable", "green/a;'=1+1.jpg"),
    }
    assert found & {("copy", "red/again.jpg"), ("copy", "red/1.png")} and len(found) <= 8
    report = (tmp_path / "out" / "report.html").read_text()
    assert "green/wrong.png" in report and str(tmp_path) not in report and "<b>blue" not in report
    assert {file: file.read_bytes() for file in data.glob("*/*")} == before


def test_the_report_shows_subjects_masks_and_files_with_no_class(howsure, tiny_backbone, tmp_path):
    data = class_folders(tmp_path / "data", {"red": 6, "green": 6})
    class_folders(data / "red", {"burst-1": 8}, first_seed=50)
    blot(0, 99).save(data / "loose.png")
    Image.new("L", (32, 32)).save(data / "red" / "0_mask.png")
    assert howsure("audit", "--data", data, "--out", tmp_path / "out", *as_options(tiny_backbone))[0] == 0
    rows = {(row["kind"], Path(row["file"]).name) for row in csv.DictReader((tmp_path / "out" / "findings.csv").open())}
    assert rows >= {("unlabelled", "loose.png"), ("mask", "0_mask.png")}
    findings, subjects = (tmp_path / "out" / "report.html").read_text().split("Subjects of several images")
    assert 'alt="loose.png"' in findings and 'alt="red/0_mask.png"' in findings
    assert subjects.count('alt="red/burst-1/') >= 2


def test_findings_that_someone_has_edited_are_kept(tmp_path):
    def write(detail):
        finding = Finding("unreadable", File("a.jpg", ("a.jpg",)), detail)
        return write_audit(Audit(1, 0, [finding], [], 0, [], []), "photos", tmp_path)

    assert write("first") == write("second") == tmp_path / "findings.csv"
    edited = (tmp_path / "findings.csv").read_text().replace("second", "checked")
    (tmp_path / "findings.csv").write_text(edited)
    assert write("third") == write("third") == tmp_path / "findings (2).csv"
    assert (tmp_path / "findings.csv").read_text() == edited
    assert "findings (2).csv lists" in (tmp_path / "report.html").read_text()


def test_a_strip_opens_on_all_its_photos_and_every_file_has_its_subject_in_a_table(howsure, tiny_backbone, tmp_path):
    data = class_folders(tmp_path / "data", {"red": 6, "green": 6})
    class_folders(data / "red", {"burst-1": 9}, first_seed=50)
    shutil.copy(data / "red" / "burst-1" / "50.png", data / "red" / "again.png")
    assert howsure("audit", "--data", data, "--out", tmp_path / "out", *as_options(tiny_backbone))[0] == 0
    subjects = {row["file"]: row["subject"] for row in csv.DictReader((tmp_path / "out" / "subjects.csv").open())}
    burst = [*(data / "red" / "burst-1").iterdir(), data / "red" / "again.png"]
    assert set(subjects) == set(map(str, data.rglob("*.png"))) and {subjects[str(file)] for file in burst} == {"1"}
    strip = (tmp_path / "out" / "report.html").read_text().split("<b>Subject 1</b>")[1].split("</figure>")[0]
    assert strip.split("<details>")[0].count("<img") == 6
    assert all(f'alt="{file.relative_to(data)}"' in strip for file in burst)


def test_a_conflict_shows_both_pictures_and_a_class_of_two_is_not_called_checked(howsure, tiny_backbone, tmp_path):
    data = class_folders(tmp_path / "data", {"red": 10, "green": 10, "rare": 2}, side=64)
    Image.open(data / "red" / "1.png").resize((48, 48)).save(data / "green" / "twice.png")
    status, printed, _ = howsure("audit", "--data", data, "--out", tmp_path / "out", *as_options(tiny_backbone))
    report = (tmp_path / "out" / "report.html").read_text()
    assert status == 0 and "could not check the labels of 'rare'" in printed
    assert "23 labelled images, 21 could be judged" in report and "rare&#39; could not be checked" in report
    conflict = report.split("<h2>Copies")[1].split("</figure>")[0]
    assert 'alt="green/twice.png"' in conflict and 'alt="red/1.png"' in conflict and 'class="labels"' in conflict
