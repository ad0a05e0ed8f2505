import json
import re
import shlex

import pandas as pd
import pytest

from model.errors import UserError
from tests.running import Notes, recipe_with
from training.data.entries import list_entries
from training.recipe import DataSettings

FILES = ["part1/001.jpg", "part1/é 2.jpg", "part2/3.jpg", "part2/4.jpg"]
IN_CLASSES = ["north/001.jpg", "north/é 2.jpg", "south/3.jpg", "south/4.jpg"]
LABELS = ["NA", "None", "NA", "None"]
FRAME = pd.DataFrame({"file": FILES, "label": LABELS})
BESIDE_CLASSES = FRAME.assign(file=IN_CLASSES)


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
    "no header.csv": FRAME.to_csv(index=False, header=False).replace("part1", "./part1"),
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
    "uploads.csv": naming("/up/1/0a1b2c3d-001.jpg", "/files/?d=part1/%C3%A9%202.jpg", "http://h/3.jpg?v=1", "4.jpg"),
    "one-hot.csv": pd.get_dummies(FRAME, "", "", columns=["label"], dtype=float).assign(site=list("xxyy")).to_csv(),
    "ticks.csv": "file;NA;None\n001;1,0;\né 2;0E+00;x\n3;TRUE;0\n4;0;1\nTotal;2;2",
    "numbers too.csv": FRAME.assign(label=[0, 1, 0, 1], kind=LABELS, site=list("xyyx")).to_csv(),
    "annotations.xml": "<annotations>{}</annotations>".format(
        "".join(f'<image name="{file}"><tag label="{label}"/></image>' for file, label in FRAME.to_numpy())
    ),
    "masks too.csv": FRAME.assign(mask_path=FILES[::-1])[["mask_path", "file", "label"]].to_csv(),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_as_tools_save_it_gives_the_labels(tmp_path, name):
    assert labels(tmp_path, FILES, {name: TABLES[name]}) == dict(zip(FILES, LABELS, strict=True))


@pytest.mark.parametrize(
    "table",
    [
        BESIDE_CLASSES[["file"]].to_csv(),
        BESIDE_CLASSES[["file"]].assign(region=list("xxyy")).to_csv(),
        BESIDE_CLASSES[["file"]]
        .assign(width=[64, 32, 64, 32], photographer=list("xyxy"), sharp=[0.1, 0.2, 0.1, 0.2])
        .to_csv(),
        BESIDE_CLASSES.assign(label=[0, 0, 1, 1]).to_csv(),
        BESIDE_CLASSES.assign(verdict="confident", prediction_set=LABELS).to_csv(),
        "id,name\n3,north\n4,south\n",
        'file,remark\n3.jpg,"unclosed\n4.jpg,a,b,c\n',
        b"\xff\xfe\0",
    ],
)
def test_a_table_that_gives_no_labels_leaves_them_to_the_folders(tmp_path, table):
    assert labels(tmp_path, IN_CLASSES, {"list.csv": table}) == {path: path.partition("/")[0] for path in IN_CLASSES}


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


@pytest.mark.parametrize(
    ("files", "table", "expected"),
    [
        ("north/a/1.png north/b/2.png south/a/3.png", "1.png,a 2.png,b 3.png,a", "a b a"),
        ("patient_1/1.png patient_1/2.png patient_2/3.png", "1.png,a 2.png,b 3.png,a", "a b a"),
        ("images/1.png images/2.png samples/3.png", "1.png,a 2.png,b", "a b "),
        ("a/1.png b/2.png batch_2/3.png", "3.png,b", "a b b"),
        ("a/1.png a/2.png b/3.png c/4.png", "1.png,0 2.png,0 3.png,1", "a a b c"),
    ],
)
def test_a_table_and_folders_that_do_not_contradict_each_other_need_no_setting(tmp_path, files, table, expected):
    tables = {"t.csv": f"file,label {table}".replace(" ", "\n")}
    assert " ".join(labels(tmp_path, files.split(), tables).values()) == expected


def offers(root, files, tables):
    """Return the labels that each choice in the refusal gives, when it is typed as it is printed."""
    with pytest.raises(UserError) as refusal:
        labels(root, files, tables)
    settings = offered_settings(refusal.value)
    return [" ".join(entry.label or "-" for entry in list_entries(str(root), data, Notes())) for data in settings]


def offered_settings(refusal, earlier=()):
    choices = re.findall(r"(?:--set (?:'[^']*'|data\.[\w=-]+) ?)+", str(refusal).partition(". To do without")[0])
    return [recipe_with("quick", *earlier, *shlex.split(choice)[1::2]).data for choice in choices]


@pytest.mark.parametrize(
    ("table", "by_table"),
    [
        (BESIDE_CLASSES, "NA None NA None"),
        (BESIDE_CLASSES[:1], "NA - - -"),
        (BESIDE_CLASSES.assign(label="leaf"), "leaf leaf leaf leaf"),
        (BESIDE_CLASSES.rename(columns={"label": "species"}), "NA None NA None"),
        (BESIDE_CLASSES.assign(label=["north", "north", "south", "north"]), "north north south north"),
        (BESIDE_CLASSES.assign(label=["south", "south", "north", "north"]), "south south north north"),
        (BESIDE_CLASSES.assign(label=[0, 0, 1, 0]), "0 0 1 0"),
        (BESIDE_CLASSES[:1].assign(label="south"), "south north south south"),
    ],
)
def test_a_table_that_disagrees_with_class_folders_is_refused_with_both_settings(tmp_path, table, by_table):
    assert offers(tmp_path, IN_CLASSES, {"old/t.csv": table.to_csv()}) == [by_table, "north north south south"]


def test_where_several_things_could_be_the_label_each_is_offered(tmp_path):
    tables = {"t.csv": pd.DataFrame({"file": IN_CLASSES, "Dx Type": list("abab"), "site": list("xyyx")}).to_csv()}
    assert offers(tmp_path, IN_CLASSES, tables) == ["a b a b", "x y y x", "north north south south"]
    assert list(labels(tmp_path, IN_CLASSES, tables, label="Dx Type").values()) == list("abab")
    assert list(labels(tmp_path, IN_CLASSES, tables, known=["x", "y"], label="gone").values()) == list("xyyx")


def test_a_column_of_small_numbers_does_not_rival_a_models_numbered_class_folders(tmp_path):
    files = ["0/a.png", "0/b.png", "1/c.png", "1/d.png"]
    tables = {"t.csv": pd.DataFrame({"file": files, "fold": [0, 1, 0, 1], "rank": range(4)}).to_csv()}
    assert list(labels(tmp_path, files, tables, known=["0", "1"]).values()) == list("0011")


@pytest.mark.parametrize("heading", ["label", "breed"])
def test_two_versions_of_a_table_are_refused_with_the_setting_for_each(tmp_path, heading):
    old = FRAME[["file"]].assign(**{heading: list("abbb")})
    tables = {"labels.csv": FRAME.assign(label=list("abab")).to_csv(), "old [1]/labels.csv": old.to_csv()}
    assert offers(tmp_path, FILES, tables) == ["a b a b", "a b b b"]


@pytest.mark.parametrize(("stale", "true"), [("aabb", "xyxy"), ("0011", "0101"), ("0011", "xyxy")])
def test_a_label_column_does_not_overrule_another_tables_labels_under_another_heading(tmp_path, stale, true):
    tables = {"breeds.csv": FRAME[["file"]].assign(breed=list(true)).to_csv()}
    tables["old.csv"] = FRAME.assign(label=list(stale)).to_csv()
    assert sorted(offers(tmp_path, FILES, tables)) == [" ".join(stale), " ".join(true)]


@pytest.mark.parametrize("facts", [{"patient_id": list("ppqq")}, {"age": [30, 30, 41, 41]}, {"Sex": list("fmmf")}])
def test_a_table_of_patient_facts_is_no_rival_to_a_label_column(tmp_path, facts):
    tables = {"labels.csv": FRAME.assign(label=[0, 1, 0, 1]).to_csv()}
    tables["facts.csv"] = FRAME[["file"]].assign(site=list("xxyy"), smoker=[0, 1, 1, 0], **facts).to_csv()
    assert list(labels(tmp_path, FILES, tables).values()) == list("0101")


def test_the_same_labels_in_a_column_and_one_hot_in_another_table_agree(tmp_path):
    tables = {name: TABLES[name] for name in ("plain.csv", "one-hot.csv")}
    assert list(labels(tmp_path, FILES, tables).values()) == LABELS


@pytest.mark.parametrize("word", ["NA", "None"])
def test_na_in_a_few_rows_is_refused_with_the_setting_for_each_meaning(tmp_path, word):
    files = [f"{number}.png" for number in range(5)]
    tables = {"t.csv": pd.DataFrame({"file": files, "label": [*"abab", None]}).to_csv(na_rep=word)}
    assert offers(tmp_path, files, tables) == ["a b a b -", f"a b a b {word}"]
    assert labels(tmp_path, files, tables, ["a", "b", word])["4.png"] == word


NUMBERED = [f"{number}.jpg" for number in range(4)]
SHUFFLED = pd.DataFrame({"sample": [2, 0, 3, 1], "label": list("baba")})


@pytest.mark.parametrize(
    "table",
    [
        SHUFFLED,
        SHUFFLED.set_index("sample").rename_axis(None),
        SHUFFLED.assign(image_id=[2, 0, 3, 1], sample=[3, 2, 1, 0]),
    ],
)
def test_row_numbers_name_the_images_only_where_nothing_else_does(tmp_path, table):
    assert list(labels(tmp_path, NUMBERED, {"t.csv": table.to_csv()}).values()) == list("aabb")


def test_two_columns_that_name_different_images_are_refused_with_data_file(tmp_path):
    assert offers(tmp_path, NUMBERED, {"t.csv": SHUFFLED.to_csv(index_label="id")}) == ["b a b a", "a a b b"]
    with pytest.raises(UserError, match=r"data\.file 'photo' is no column"):
        labels(tmp_path, NUMBERED, {}, file="photo")


@pytest.mark.parametrize(
    ("heading", "cells", "expected"),
    [
        ("label", "a,#N/A,NaN,?,unlabeled,-,NA,None,007", "a,,,,,,NA,None,007"),
        ("label", "+,-,?,nan", "+,-,?,"),
        ("label", "haze,water,haze water,clear water,dry land", "haze,water,,,dry land"),
        ("label", "fox,red fox,arctic fox", "fox,red fox,arctic fox"),
        ("label", "red fox,red fox\0,red\xa0fox,cat\ndog", "red fox,red fox,red fox,"),
        ("tags", "cloudy,haze primary,clear primary,cloudy", "cloudy,,,cloudy"),
        ("label", "['a'],['a'; 'b'],[],1.0", "a,,,1"),
    ],
)
def test_placeholders_and_lists_are_no_classes(tmp_path, heading, cells, expected):
    cells = [cell.replace(";", ",") for cell in cells.split(",")]
    files = [f"{number}.png" for number in range(len(cells))]
    tables = {"t.csv": pd.DataFrame({"file": files, heading: cells}).to_csv()}
    assert list(labels(tmp_path, files, tables, label=heading).values()) == expected.split(",")


def test_a_class_with_a_placeholders_name_is_kept_by_the_setting_that_is_offered(tmp_path):
    tables = {"t.csv": FRAME.assign(label=["nan", "roti"] * 2).to_csv()}
    assert 'data.groups.NAME=["nan"]' in entries(tmp_path, FILES, tables)[FILES[0]].fault
    assert labels(tmp_path, FILES, tables, groups={"naan": ["nan"]})[FILES[0]] == "nan"


@pytest.mark.parametrize(
    "table",
    [
        "".join(f'{{"file": "1.png", "label": "a", "key{number}": 1}}\n' for number in range(20_000)),
        "file,label\n1.png,a" + "," * 3000,
        f"file,label\n2.png,b\n{'a/' * 60_000}1.png,a",
        f"file,label\n2.png,b\n1.png,[{'-' * 20_000}1]",
    ],
    ids=["keys", "columns", "path", "label"],
)
def test_a_table_past_a_limit_is_refused(tmp_path, table):
    with pytest.raises(UserError, match="over the limit"):
        labels(tmp_path, ["1.png", "2.png"], {"t.txt": table})


def test_the_tables_that_an_audit_wrote_are_passed_over(tmp_path):
    subjects = FRAME[["file"]].assign(subject=1).to_csv()
    tables = {"t.csv": FRAME.to_csv(), "findings.csv": FRAME.assign(label="x").to_csv(), "subjects.csv": subjects}
    assert [(e.label, e.subject) for e in entries(tmp_path, FILES, tables).values()] == [(name, "") for name in LABELS]


def test_annotations_that_cannot_be_read_are_named(tmp_path):
    boxes = f'<annotations><image name="{FILES[0]}"><box label="a"/></image></annotations>'
    with pytest.raises(UserError, match=r"annotations\.xml: it names images but is not read"):
        labels(tmp_path, FILES, {"annotations.xml": boxes})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("file_name,label\n1.png,é".encode("cp1252"), "not UTF-8.*'CSV UTF-8'"),
        ("file_name,label\n1.png,", "gives no file a label"),
        ("file_name,label\n9.png,a", "no column names the images"),
        ("file_name,label,label\n1.png,a,b", "two columns are named 'label'"),
        ("file_name,label\n1.png,a,b", "line 2: more cells"),
        ('file_name,label\n1.png,"a\n2.png,b', "not valid CSV"),
        ("id,label\n1,a\n2,b", r"line 3: '2' could be 2.jpg or 2.png.*data.exclude=\[\"\*.png\"\]"),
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
    found = entries(tmp_path, ["x/1.png", "x/2.png", "x/3.png", "x/4.png", "y/5.png"], {"t.csv": table}, label="label")
    assert {path: entry.label for path, entry in found.items() if entry.label} == {"x/1.png": "a", "x/2.png": "b"}
    assert all("several labels" in found[f"x/{number}.png"].fault for number in (3, 4))
    assert str(found["x/5.png"].file.content) == "listed in t.csv, but not there"
    assert str(found["t.csv"].file.content) == "line 8 names no file"


def test_subjects_from_every_column_and_the_setting_are_merged(tmp_path):
    facts = FRAME[["file"]].assign(lesion_id=list("wxxz"), PatientID=["07", "07", "", "7"], ward=list("abcc"))
    tables = {"truth.csv": FRAME.assign(group=LABELS).to_csv(), "facts.csv": facts.to_csv()}

    def subjects(**settings):
        names = [entry.subject for entry in entries(tmp_path, FILES, tables, **settings).values()]
        return [names.index(name) if name else None for name in names]

    assert subjects() == [0, 0, 0, 3]
    assert subjects(subject="ward") == [0, 0, 0, 0]
    assert subjects(subject="none") == [None] * 4
