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
    from training.evaluation.summary import Summary

__all__ = ["audit", "calibrate", "evaluate", "load", "train"]
_Place = str | os.PathLike[str]
_Settings = Mapping[str, object] | None


def load(model: _Place | None = None, *, device: str | None = None) -> Classifier:
    """The bundle in the folder or zip `model`, or the shipped CIFAR-10 one."""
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
    """As `howsure train`. `settings` takes the keys of `--set`. The result classifies, and prints its figures."""
    _require_own("model", "training")
    from howsure.results import Audited, Trained
    from model.device import pick_device
    from training.console import ConsoleProgress
    from training.distributed import Process
    from training.recipe import load_recipe
    from training.train import train

    chosen, source, folder = load_recipe(os.fspath(recipe), settings), os.fspath(data), Path(out).expanduser()
    process = Process(pick_device(device))
    made = train(chosen, source, folder, process, ConsoleProgress(), unrelated=_text(unrelated))
    assert made
    return Trained(made[0], process.device, folder, Audited.beside(folder, made[1], source))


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

    old, where, folder = load_bundle(_text(model)), pick_device(device), Path(out).expanduser()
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
) -> Summary:
    """As `howsure evaluate`. Returns what `summary.json` holds."""
    _require_own("model", "training")
    from howsure.reports.evaluation import write_evaluation
    from model.bundle.storage import load_bundle
    from model.device import pick_device
    from training.console import ConsoleProgress
    from training.data.sources import source_name
    from training.evaluation.evaluate import evaluate
    from training.out_folder import require_folder

    bundle, name = load_bundle(_text(model)), source_name(os.fspath(model)) if model else "shipped"
    rival = (load_bundle(_text(against)), source_name(os.fspath(against))) if against else None
    require_folder(folder := Path(out).expanduser())
    where, progress = pick_device(device), ConsoleProgress()
    result = evaluate(
        bundle, name, os.fspath(data), where, progress, unrelated=_text(unrelated), settings=settings, against=rival
    )
    write_evaluation(result, bundle.metadata, folder)
    return result.summary


def audit(data: _Place, out: _Place, *, settings: _Settings = None, device: str | None = None) -> Audited:
    """As `howsure audit`."""
    _require_own("model", "training")
    from howsure.results import Audited
    from model.device import pick_device
    from training.console import ConsoleProgress
    from training.out_folder import require_folder
    from training.recipe import pretrained_recipe
    from training.train import audit_source

    require_folder(folder := Path(out).expanduser())
    found = audit_source(pretrained_recipe(settings), os.fspath(data), pick_device(device), ConsoleProgress())
    return Audited.written(folder, found, os.fspath(data))


def _text(place: _Place | None) -> str | None:
    return None if place is None else os.fspath(place)


def _require_own(*packages: str) -> None:
    """These names are common in people's projects, and a script's own folder is searched first."""
    root = Path(__file__).resolve().parent.parent
    for name in packages:
        found = importlib.util.find_spec(name)
        if found and found.origin and Path(found.origin).resolve().parent != root / name:
            raise ImportError(
                f"{found.origin} hides howsure's own package '{name}'; rename it, or run your script from elsewhere"
            )
    if str(root) not in sys.path:
        sys.path.append(str(root))  # or a folder of data with such a name would be taken for the package
