import json

import pandas as pd
import pytest

from model.errors import UserError
from tests.running import Notes
from training.data.entries import list_entries
from training.recipe import DataSettings

FILES = ["north/001.jpg", "north/é 2.jpg", "south/3.jpg", "south/4.jpg"]
LABELS = ["NA", "None", "NA", "None"]
FRAME = pd.DataFrame({"file": FILES, "label": LABELS})


def entries(root, files, tables, known=(), **settings):
    """By path. The images hold only their paths: a table is matched before anything is decoded."""
    for path, content in ({path: path for path in files} | tables).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return {"/".join(e.file.parts): e for e in list_entries(str(root), DataSettings(**settings), Notes(), known)}


def labels(*arguments, **options):
    return {path: entry.label for path, entry in entries(*arguments, **options).items()}


def naming(*cells):
    return FRAME.assign(file=cells).to_csv(index=False)


TABLES = {
    "plain.csv": FRAME.to_csv(index=False),
    "with an index.csv": FRAME.to_csv(),
    "no header.csv": FRAME.to_csv(index=False, header=False).replace("north", "./north"),
    "deep/in/excel.CSV": FRAME.to_csv(index=False, sep=";", lineterminator="\r\n").encode("utf-8-sig"),
    "unicode.txt": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "hint.csv": "sep=\t\r" + FRAME.to_csv(index=False, sep="\t", lineterminator="\r"),
    "title.csv": "Export,May\n\n" + FRAME.to_csv(index=False) + ",\n",
    "old notes.csv": FRAME.assign(notes="QQ").to_csv(index=False).encode().replace(b"QQ", b"\xe9t\xe9"),
    "metadata.jsonl": FRAME.to_json(orient="records", lines=True),
    "export.json": FRAME.assign(label=[[label] for label in LABELS]).to_json(orient="records", indent=1),
    "nested.json": json.dumps([{"data": {"image": f}, "notes": [{"choices": [c]}]} for f, c in FRAME.to_numpy()]),
    "ids.tsv": pd.DataFrame({"id": ["001", "é 2", "3", "4"], "breed": LABELS}).to_csv(sep="\t"),
    "lost zeros.csv": naming("1", "é 2", "3", "4"),
    "windows.csv": naming(*(f"C:\\Users\\me\\{name.upper()}".replace("/", "\\") for name in FILES)),
    "moved.csv": naming("/old/001.png", "/old/e\u0301 2.jpg", "/old/3.jpg", "/old/4.jpg"),
    "uploads.csv": naming("/up/1/0a1b2c3d-001.jpg", "/files/?d=north/%C3%A9%202.jpg", "http://h/3.jpg?v=1", "4.jpg"),
    "one-hot.csv": pd.get_dummies(FRAME, "", "", columns=["label"], dtype=float).assign(site=list("xxyy")).to_csv(),
    "ticks.csv": "file;NA;None\n001;1,0;\né 2;0E+00;x\n3;TRUE;0\n4;0;1\nTotal;2;2",
    "numbers too.csv": FRAME.assign(label=[0, 1, 0, 1], kind=LABELS, site=list("xyyx")).to_csv(),
    "masks too.csv": FRAME.assign(mask_path=FILES[::-1])[["mask_path", "file", "label"]].to_csv(),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_as_tools_save_it_gives_the_labels(tmp_path, name):
    settings = {"label": "column2"} if name == "no header.csv" else {}
    assert labels(tmp_path, FILES, {name: TABLES[name]}, **settings) == dict(zip(FILES, LABELS, strict=True))


@pytest.mark.parametrize(
    "table",
    [
        FRAME[["file"]].to_csv(),
        FRAME[["file"]].assign(width=[64, 32, 64, 32], photographer=list("xyxy"), sharp=[0.1, 0.2, 0.1, 0.2]).to_csv(),
        FRAME.assign(label=[0, 0, 1, 1]).to_csv(),
        FRAME.assign(verdict="confident", prediction_set=LABELS).to_csv(),
        "id,name\n3,north\n4,south\n",
        'file,remark\n3.jpg,"unclosed\n4.jpg,a,b,c\n',
        b"\xff\xfe\0",
    ],
)
def test_a_table_that_gives_no_labels_leaves_them_to_the_folders(tmp_path, table):
    assert labels(tmp_path, FILES, {"list.csv": table}) == {path: path.partition("/")[0] for path in FILES}


@pytest.mark.parametrize(
    "tables",
    [
        {"t.csv": "file,flower\n1.png,a\n2.png,b\n3.png,a\n4.png,b"},
        {"train.txt": "1.png a\n2.png b\n3.png a\n4.png b"},
        {"monday/t.csv": "file,label\n1.png,a\n2.png,b", "tuesday/t.csv": "file,class\n3.png,a\n4.png,b"},
    ],
)
def test_days_are_no_classes_where_a_table_has_some(tmp_path, tables):
    files = ["monday/1.png", "monday/2.png", "tuesday/3.png", "tuesday/4.png"]
    assert list(labels(tmp_path, files, tables).values()) == list("abab")


@pytest.mark.parametrize("table", [FRAME[:1], FRAME.assign(label="leaf"), FRAME.rename(columns={"label": "light"})])
def test_a_column_that_may_be_about_something_else_does_not_replace_class_folders_unasked(tmp_path, table):
    with pytest.raises(UserError, match=r"data\.label=folder \(north, south\)"):
        labels(tmp_path, FILES, {"t.csv": table.to_csv()})


def test_where_several_things_could_be_the_label_each_is_offered(tmp_path):
    tables = {"t.csv": pd.DataFrame({"file": FILES, "Dx Type": list("abab"), "site": list("xyyx")}).to_csv()}
    with pytest.raises(UserError, match=r"label=dx_type \(a, b\) or .*label=site \(x, y\) or .*label=folder \(nor"):
        labels(tmp_path, FILES, tables)
    assert list(labels(tmp_path, FILES, tables, label="Dx Type").values()) == list("abab")
    assert list(labels(tmp_path, FILES, tables, known=["x", "y"], label="gone").values()) == list("xyyx")
    assert labels(tmp_path, FILES, tables, label="folder")[FILES[0]] == "north"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("file_name,label\n1.png,é".encode("cp1252"), "not UTF-8.*'CSV UTF-8'"),
        ("file_name,label\n1.png,", "gives no file a label"),
        ("file_name,label\n9.png,a", "no column names the images"),
        ("file_name,label,label\n1.png,a,b", "two columns are named label"),
        ("file_name,label\n1.png,a,b", "line 2: more cells"),
        ('file_name,label\n1.png,"a\n2.png,b', "not valid CSV"),
        ("id,label\n1,a\n2,b", r"line 3: '2' could be 2.jpg, 2.png.*data.exclude=\[\"\*.png\"\]"),
    ],
)
def test_a_faulty_table_is_refused_with_its_fault(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        labels(tmp_path, ["1.png", "2.png", "2.jpg"], {"metadata.csv": content})


SPLIT = [f"{split}/{number}.png" for split in ("train", "test") for number in (1, 2)]


@pytest.mark.parametrize(
    "tables",
    [
        {"all.csv": "file,label\ntrain/1.png,a\ntrain/2.png,b\ntest/1.png,b\ntest/2.png,a"},
        {"all.csv": "id,label,set\n1,a,train\n2,b,train\n1,b,test\n2,a,test"},
        {"train/t.csv": "file,label\n1.png,a\n2.png,b", "test/t.csv": "file,label\n1.png,b\n2.png,a"},
        {"train.csv": "id,y2\n1,a\n2,b\n1,a\n2,b", "test.csv": "id,y2\n1,b\n2,a", "submission.csv": "id,y2\n1,a\n2,a"},
    ],
)
def test_namesakes_in_two_splits_keep_their_own_labels(tmp_path, tables):
    settings = {"label": "y2"} if "train.csv" in tables else {}
    found = entries(tmp_path, SPLIT, tables, **settings)
    assert [f"{found[path].split} {found[path].label}" for path in SPLIT] == ["train a", "train b", "test b", "test a"]


def test_splits_come_from_a_column_or_from_the_tables_names(tmp_path):
    table = FRAME.assign(split=["Training", "dev", "TEST", "discard"]).to_csv()
    found = entries(tmp_path / "column", FILES, {"t.csv": table}).values()
    assert [(e.split, e.label) for e in found] == [("train", "NA"), ("val", "None"), ("test", "NA"), ("train", "")]
    found = entries(tmp_path / "names", FILES, {"train.csv": FRAME[:3].to_csv(), "test.csv": FRAME[3:].to_csv()})
    assert [entry.split for entry in found.values()] == ["train", "train", "train", "test"]


def test_a_table_of_the_test_images_joins_class_folders(tmp_path):
    found = labels(tmp_path, ["train/a/1.png", "train/b/2.png", "test/3.png"], {"t.csv": "path,class\ntest/3.png,b"})
    assert found == {"train/a/1.png": "a", "train/b/2.png": "b", "test/3.png": "b"}


def test_rows_with_several_labels_or_no_file_are_named(tmp_path):
    table = "file,label\nx/1.png,a\nx/2.png,b\nx/3.png,a|b\nx/4.png,a\nx/4.png,b\nx/5.png,a\n,b"
    found = entries(tmp_path, ["x/1.png", "x/2.png", "x/3.png", "x/4.png", "y/5.png"], {"t.csv": table})
    assert {path: entry.label for path, entry in found.items() if entry.label} == {"x/1.png": "a", "x/2.png": "b"}
    assert all("several labels" in found[f"x/{number}.png"].fault for number in (3, 4))
    assert str(found["x/5.png"].file.content) == "listed in t.csv, but not there"
    assert str(found["t.csv"].file.content) == "line 8 names no file"


def test_subjects_come_from_the_broadest_column_of_any_table(tmp_path):
    facts = FRAME[["file"]].assign(lesion_id=list("wxyz"), PatientID=["07", "07", "NA", "7"], ward=list("aabb"))
    tables = {"truth.csv": FRAME.assign(group=LABELS).to_csv(), "facts.csv": facts.to_csv()}

    def subjects(**settings):
        return [entry.subject for entry in entries(tmp_path, FILES, tables, **settings).values()]

    assert subjects() == ["patient_id 07", "patient_id 07", "lesion_id y", "patient_id 7"]
    assert subjects(subject="ward") == ["ward a", "ward a", "ward b", "ward b"]
    assert subjects(subject="none") == [""] * 4
