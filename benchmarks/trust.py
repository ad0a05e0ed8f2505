"""The error limit and the test for drift, on real photos: `python -m benchmarks.trust SET...`.

Each set has `train/` and `test/`, and training is given only the first. A folder with no `train/` is answered by the
shipped model instead.
"""

import random
import sys
import tempfile
from pathlib import Path

import torch

import howsure
from model.bundle.storage import Bundle, load_bundle
from model.drift import measure_drift
from model.prediction import Verdict
from training.evaluation.evaluate import evaluate
from training.evaluation.summary import Summary
from training.progress import Progress

MAX_ERROR = 0.1
BATCHES = 400
BATCH_SIZE = 50
COLUMNS = [
    "Set",
    "Confident",
    "Of those, wrong",
    f"With `max_error={MAX_ERROR}`",
    "Of those, wrong",
    "Drift AUROC",
    "Detected",
    f"In batches of {BATCH_SIZE}",
    "In single classes",
]


def confident_cells(bundle: Bundle, test: Path) -> list[str]:
    """Give the share of test answers that are confident, and the share of those that are wrong."""
    summary = evaluate(bundle, "", str(test), torch.device("cpu"), Progress()).summary
    wrong = summary.confident_wrong if isinstance(summary, Summary) else None
    return [f"{summary.verdicts[Verdict.CONFIDENT].share:.1%}", f"{wrong.value:.1%}" if wrong else ""]


def drift_cells(bundle: Bundle, test: Path) -> list[str]:
    """Test for drift in all the test photos, in random batches of them, and in each class alone."""
    metadata = bundle.metadata
    evaluation = evaluate(bundle, "", str(test), torch.device("cpu"), Progress())
    photos = evaluation.scored.observations(metadata.classes, metadata.calibration)
    draw = random.Random(0)
    batches = [draw.sample(photos, min(BATCH_SIZE, len(photos))) for _ in range(BATCHES)]
    labels = [row.label for row in evaluation.scored.rows]
    classes = [[photo for photo, label in zip(photos, labels, strict=True) if label == name] for name in set(labels)]
    in_batches, in_classes = (
        sum(bool(drift and drift.detected) for drift in (measure_drift(batch, metadata) for batch in group))
        for group in (batches, classes)
    )
    whole = evaluation.summary.drift
    found = [f"{whole.auroc:.2f}", "Yes" if whole.detected else "No"] if whole else ["", "Too few subjects"]
    return [*found, f"{in_batches / BATCHES:.1%}", f"{in_classes} of {len(classes)}"]


def main(folders: list[Path]) -> None:
    print(f"| {' | '.join(COLUMNS)} |\n|---|{'--:|' * (len(COLUMNS) - 1)}")
    for folder in folders:
        if (folder / "train").is_dir():
            with tempfile.TemporaryDirectory() as temp:
                howsure.train(folder / "train", Path(temp, "usual"))
                howsure.train(folder / "train", Path(temp, "limited"), settings={"answers.max_error": MAX_ERROR})
                usual, limited = load_bundle(Path(temp, "usual")), load_bundle(Path(temp, "limited"))
            cells = confident_cells(usual, folder / "test") + confident_cells(limited, folder / "test")
            cells += drift_cells(usual, folder / "test")
        else:
            cells = ["", "", "", "", *drift_cells(load_bundle(), folder)]
        print(f"| {folder.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main([Path(word) for word in sys.argv[1:]])
