"""An image classifier that says how sure it is.

Each function imports what it needs when it is called, so importing this is quick.
"""

from __future__ import annotations

import importlib.util
import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from model.classifier import Classifier
    from training.evaluation.summary import Summary

__all__ = ["evaluate", "load", "train"]
_Place = str | os.PathLike[str]


def load(model: _Place | None = None, *, device: str | None = None) -> Classifier:
    """The bundle in the folder `model`, or the shipped CIFAR-10 one."""
    _require_own("model")
    from model.classifier import Classifier

    return Classifier.load(_text(model), device)


def train(
    data: _Place,
    out: _Place,
    *,
    recipe: _Place = "pretrained",
    settings: Mapping[str, object] | None = None,
    unrelated: _Place | None = None,
    device: str | None = None,
) -> Classifier:
    """As `howsure train`. `settings` takes the keys of `--set`."""
    _require_own("model", "training")
    from howsure import jobs
    from training.recipe import flatten

    overrides = [
        f"{key}={json.dumps(v, ensure_ascii=False, default=os.fspath)}" for key, v in flatten(settings or {}).items()
    ]
    others = _text(unrelated)
    said = jobs.train(
        os.fspath(recipe), os.fspath(data), Path(out).expanduser(), overrides, others, device, tune_allocator=False
    )
    print(said, file=sys.stderr)
    return load(out, device=device)


def evaluate(
    data: _Place,
    out: _Place,
    *,
    model: _Place | None = None,
    unrelated: _Place | None = None,
    device: str | None = None,
) -> Summary:
    """As `howsure evaluate`. Returns what `summary.json` holds."""
    _require_own("model", "training")
    from howsure import jobs

    folder, others = _text(model), _text(unrelated)
    return jobs.evaluate(os.fspath(data), Path(out).expanduser(), folder, others, device)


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
