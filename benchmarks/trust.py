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
from model.bundle.schema import Metadata
from model.bundle.storage import Bundle, load_bundle
from model.drift import measure_drift
from model.prediction import judge
from training.evaluation.evaluate import Evaluation, evaluate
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


def score(bundle: Bundle, photos: Path) -> Evaluation:
    return evaluate(bundle, "", str(photos), torch.device("cpu"), Progress())


def confident_cells(evaluation: Evaluation, metadata: Metadata) -> list[str]:
    """Give the share of answers that this calibration makes confident, and the share of those that are wrong."""
    judgement = judge(evaluation.scored.scores, metadata.calibration)
    labels = torch.tensor([metadata.classes.index(row.label) for row in evaluation.scored.rows])
    confident = judgement.is_confident
    wrong = (judgement.closed.argmax(1) != labels)[confident]
    return [f"{confident.float().mean():.1%}", f"{wrong.float().mean():.1%}" if len(wrong) else ""]


def drift_cells(evaluation: Evaluation, metadata: Metadata) -> list[str]:
    """Test for drift in all the test photos, in random batches of them, and in each class alone."""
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
            evaluation = score(usual, folder / "test")  # both models have the same network, so it scores for both
            cells = confident_cells(evaluation, usual.metadata) + confident_cells(evaluation, limited.metadata)
            cells += drift_cells(evaluation, usual.metadata)
        else:
            shipped = load_bundle()
            cells = ["", "", "", "", *drift_cells(score(shipped, folder), shipped.metadata)]
        print(f"| {folder.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main([Path(word) for word in sys.argv[1:]])
