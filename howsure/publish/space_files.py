"""The files of a Space: what serving needs, and nothing else."""

import importlib.metadata
import re
import shutil
import string
from pathlib import Path

from howsure.web.rendering import render
from model.bundle.storage import METADATA_FILE, SHIPPED, WEIGHTS_FILE, load_bundle
from model.errors import UserError

ROOT = Path(__file__).resolve().parents[2]
COMMAND_LINE_ONLY = ("cli.py", "health.py", "predict.py", "publish", "space_card.md")
NOT_FOR_SERVING = {"torchvision", "scipy", "filelock", "typer", "rich", "huggingface-hub"}
ZERO_GPU_TORCH = "torch>=2.8,<2.14"  # all that ZeroGPU takes; the other hardware takes it too


def stage_space(space: str, model: str | None, folder: Path) -> None:
    metadata = load_bundle(model).metadata
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not an empty folder; choose another --stage")
    for package in ("howsure", "model"):
        unwanted = shutil.ignore_patterns("__pycache__", ".*", *COMMAND_LINE_ONLY)
        shutil.copytree(ROOT / package, folder / package, ignore=unwanted)
    shutil.copyfile(ROOT / "app.py", folder / "app.py")
    (folder / SHIPPED.name).mkdir()
    for name in (METADATA_FILE, WEIGHTS_FILE):  # by name: a bundle's folder may also hold reports with photos in them
        shutil.copyfile(Path(model or SHIPPED).expanduser() / name, folder / SHIPPED.name / name)
    (folder / "requirements.txt").write_text("".join(f"{line}\n" for line in _serving_requirements()))
    card = render(
        "space_card.md",
        title=space.partition("/")[2],
        gradio=importlib.metadata.version("gradio"),
        metadata=metadata,
        classes=[_literal_markdown(name) for name in metadata.classes],
    )
    (folder / "README.md").write_text(card + "\n", encoding="utf-8")


def _serving_requirements() -> list[str]:
    lines = [line for line in importlib.metadata.requires("howsure") or [] if "extra ==" not in line]
    named = {re.split(r"[^\w.-]", line)[0].replace("_", "-"): line for line in lines} | {"torch": ZERO_GPU_TORCH}
    return [*(line for name, line in named.items() if name not in NOT_FOR_SERVING), "spaces"]


def _literal_markdown(text: str) -> str:
    return "".join(f"\\{char}" if char in string.punctuation else char for char in text)
