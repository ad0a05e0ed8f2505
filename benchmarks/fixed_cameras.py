"""Train on photos from fixed cameras, with `test/` beside them: `python -m benchmarks.fixed_cameras SET...`.

A set with good parts alone in `train/` is first given eight of its faulty test photos, as the class `faulty`.
"""

import shutil
import tempfile
from pathlib import Path

import typer

import howsure
from model.prediction import Verdict
from model.uncertainty import Estimate
from training.evaluation.summary import Summary

FAULTY_PHOTOS = 8
COLUMNS = ["Photos", "Trained on", "Subjects", "Test photos", "Scored", "Reported accuracy", "Test accuracy"]
COLUMNS += ["Reported balanced", "Test balanced", "Confident and right"]


def with_faulty_photos(folder: Path, out: Path) -> Path:
    """Copy a set in the MVTec layout as two classes, with the first faulty photos by name moved into training."""
    for split in "train", "test":
        shutil.copytree(folder / split / "good", out / split / "good")
        (out / split / "faulty").mkdir()
    faulty = sorted((file for file in folder.glob("test/*/*") if file.parent.name != "good"), key=lambda f: f.name)
    for number, file in enumerate(faulty):
        shutil.copy(file, out / ("train" if number < FAULTY_PHOTOS else "test") / "faulty")
    return out


def measure(folder: Path, temp: Path) -> list[object]:
    """Train and evaluate on one set, and return a value for each of `COLUMNS`."""
    if len(list((folder / "train").iterdir())) == 1:
        folder = with_faulty_photos(folder, temp / "data")
    trained = howsure.train(folder, temp / "model")
    summary = howsure.evaluate(folder, temp / "report", model=temp / "model")
    assert trained.audited and isinstance(summary, Summary)
    held_out = trained.metadata.held_out
    confident = summary.verdicts[Verdict.CONFIDENT]
    return [
        sum(file.is_file() for file in (folder / "train").rglob("*")),
        trained.metadata.origin.data.train_images,
        trained.audited.audit.subject_count,
        sum(file.is_file() for file in (folder / "test").rglob("*")),
        summary.images,
        _with_interval(held_out.top1),
        f"{summary.top1.value:.1%}",
        _with_interval(held_out.balanced),
        f"{summary.balanced.value:.1%}",
        f"{confident.share * (confident.top1 or 0):.1%}",
    ]


def _with_interval(estimate: Estimate | None) -> str:
    return f"{estimate.value:.1%} ({estimate.interval()})" if estimate else "not measured"


def main(sets: list[Path]) -> None:
    """Print a row of a Markdown table for each set."""
    print(f"| Set | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    for folder in sets:
        with tempfile.TemporaryDirectory() as temp:
            print(f"| {folder.name} | {' | '.join(map(str, measure(folder, Path(temp))))} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
