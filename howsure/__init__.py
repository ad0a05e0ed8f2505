"""An image classifier that says how sure it is. There is one function for each job, and the command line calls these.

Each imports what it needs when it is called, so importing this is quick.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from howsure.results import Audited, Trained
    from model.classifier import Classifier
    from training.evaluation.summary import BatchSummary

__all__ = ["audit", "calibrate", "evaluate", "load", "train"]
_Place = str | os.PathLike[str]
_Settings = Mapping[str, object] | None


def load(model: _Place | None = None, *, device: str | None = None) -> Classifier:
    """Load the model in the folder or zip `model`, or the shipped CIFAR-10 model."""
    _require_own("model")
    from model.classifier import Classifier

    return Classifier.load(_text(model), device)


def train(
    data: _Place,
    out: _Place,
    *,
    recipe: _Place = "pretrained",
    settings: _Settings = None,
    unrelated: _Place | None = None,
    device: str | None = None,
) -> Trained:
    """Train a model on the images in `data`, and write it to `out`. `settings` takes the keys of `--set`.

    The result is a classifier, and printing it shows how accurate it is.
    """
    _require_own("model", "training")
    from howsure.results import Audited, Trained
    from model.device import pick_device
    from training.console import ConsoleProgress
    from training.distributed import Process
    from training.recipe import load_recipe
    from training.train import train

    source = os.fspath(data)
    folder = Path(out).expanduser()
    chosen = load_recipe(os.fspath(recipe), settings)
    process = Process(pick_device(device))
    written = train(chosen, source, folder, process, ConsoleProgress(), unrelated=_text(unrelated))
    assert written
    bundle, findings = written
    return Trained(bundle, process.device, folder, Audited.beside(folder, findings, source))


def calibrate(
    data: _Place,
    out: _Place,
    *,
    model: _Place | None = None,
    settings: _Settings = None,
    unrelated: _Place | None = None,
    assume_new: bool = False,
    device: str | None = None,
) -> Trained:
    """Calibrate a model again on the labelled images in `data`, and write it to `out`.

    A model that cannot tell which photos it trained on is refused, unless `assume_new` says that none of these did.
    """
    _require_own("model", "training")
    from howsure.results import Trained
    from model.bundle.storage import load_bundle
    from model.device import pick_device
    from training.console import ConsoleProgress
    from training.recalibrate import recalibrate

    old = load_bundle(_text(model))
    where = pick_device(device)
    folder = Path(out).expanduser()
    new = recalibrate(
        old,
        os.fspath(data),
        folder,
        where,
        ConsoleProgress(),
        unrelated=_text(unrelated),
        settings=settings,
        assume_new=assume_new,
    )
    return Trained(new, where, folder)


def evaluate(
    data: _Place,
    out: _Place,
    *,
    model: _Place | None = None,
    against: _Place | None = None,
    settings: _Settings = None,
    unrelated: _Place | None = None,
    device: str | None = None,
) -> BatchSummary:
    """Measure a model on the images in `data`, write a report to `out`, and return what `summary.json` holds.

    With labels that is a `Summary`. Without any, it has only the answers and their drift.
    """
    _require_own("model", "training")
    from howsure.reports.evaluation import PREDICTIONS_FILE, write_evaluation
    from howsure.reports.markup import require_own_report
    from model.bundle.storage import load_bundle
    from model.device import pick_device
    from training.console import ConsoleProgress
    from training.evaluation.evaluate import evaluate
    from training.out_folder import require_folder

    folder = Path(out).expanduser()
    require_folder(folder)
    require_own_report(folder, PREDICTIONS_FILE)
    bundle = load_bundle(_text(model))
    other = (load_bundle(_text(against)), _model_name(against, model)) if against else None
    result = evaluate(
        bundle,
        _model_name(model, against),
        os.fspath(data),
        pick_device(device),
        ConsoleProgress(),
        unrelated=_text(unrelated),
        settings=settings,
        against=other,
    )
    write_evaluation(result, bundle.metadata, folder)
    return result.summary


def audit(data: _Place, out: _Place, *, settings: _Settings = None, device: str | None = None) -> Audited:
    """Look for wrong labels, copies, outliers and unreadable files in `data`, and write a report to `out`."""
    _require_own("model", "training")
    from howsure.reports.audit import FINDINGS_FILE
    from howsure.reports.markup import require_own_report
    from howsure.results import Audited
    from model.device import pick_device
    from training.console import ConsoleProgress
    from training.out_folder import require_folder
    from training.recipe import pretrained_recipe
    from training.train import audit_source

    folder = Path(out).expanduser()
    require_folder(folder)
    require_own_report(folder, FINDINGS_FILE)
    found = audit_source(pretrained_recipe(settings), os.fspath(data), pick_device(device), ConsoleProgress())
    return Audited.written(folder, found, os.fspath(data))


def _model_name(model: _Place | None, other: _Place | None) -> str:
    """Name a model by the shortest end of its path that tells it from the other. Reports get passed around."""
    if not model:
        return "shipped"
    ours = Path(os.path.abspath(model)).parts
    theirs = Path(os.path.abspath(other)).parts if other else ()
    length = next((count for count in range(1, len(ours)) if ours[-count:] != theirs[-count:]), 1)
    return "/".join(ours[-length:])


def _text(place: _Place | None) -> str | None:
    return None if place is None else os.fspath(place)


def _require_own(*packages: str) -> None:
    """Check that these packages are howsure's. Their names are common, and a script's own folder is searched first."""
    root = Path(__file__).resolve().parent.parent
    for name in packages:
        found = importlib.util.find_spec(name)
        if found and found.origin and Path(found.origin).resolve().parent != root / name:
            raise ImportError(
                f"{found.origin} hides howsure's own package '{name}'; rename it, or run your script from elsewhere"
            )
    if str(root) not in sys.path:
        sys.path.append(str(root))  # or a folder of data with such a name would be taken for the package
