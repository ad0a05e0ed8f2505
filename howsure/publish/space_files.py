"""The files of a Space: what serving needs, and nothing else."""

import importlib.metadata
import json
import re
import shutil
import string
import sys
from pathlib import Path

from howsure.reports.markup import environment
from howsure.web.examples import read_examples
from howsure.web.settings import STAGED_EXAMPLES, STAGED_SETTINGS
from model.bundle.storage import SHIPPED, load_bundle, save_bundle
from model.errors import UserError

ROOT = Path(__file__).resolve().parents[2]
SERVING_FOLDERS = ("model", "howsure/web", "howsure/reports", "howsure/examples")
ZERO_GPU_TORCH = "torch>=2.8,<2.14"  # all that ZeroGPU takes; the other hardware takes it too
OWN_MODULES = {"howsure", "model", "training"}
ALREADY_ON_A_SPACE = {"gradio", "fastapi", "starlette", "spaces", *sys.stdlib_module_names}


def stage_space(space: str, model: str | None, title: str | None, examples: str | None, folder: Path) -> None:
    """Write the serving code, the public part of the model, the examples and a card into an empty folder."""
    bundle = load_bundle(model)
    metadata = bundle.metadata
    photos = read_examples(examples) if examples else []
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not an empty folder; choose another --stage")

    def place(file: Path) -> Path:
        """Return where one of the project's files goes in the Space, and make its folder."""
        target = folder / file.relative_to(ROOT)
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    for name in SERVING_FOLDERS:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for file in (ROOT / "app.py", *(ROOT / "howsure").glob("*.py")):
        shutil.copyfile(file, place(file))
    save_bundle(bundle, place(SHIPPED), public=True)
    place(STAGED_SETTINGS.resolve()).write_text(json.dumps({"title": title}))
    for number, photo in enumerate(photos):
        place(STAGED_EXAMPLES.resolve() / f"{number:02}.jpg").write_bytes(photo.jpeg)
    needed = _requirements({"timm"} if hasattr(metadata.architecture, "backbone") else set())
    (folder / "requirements.txt").write_text("".join(f"{line}\n" for line in needed))
    templates = environment(Path(__file__).parent)
    templates.filters |= {"literal": _literal_markdown, "quoted": lambda text: json.dumps(text, ensure_ascii=False)}
    card = templates.get_template("space_card.md").render(
        title=title or space.partition("/")[2], gradio=importlib.metadata.version("gradio"), metadata=metadata
    )
    (folder / "README.md").write_text(card + "\n", encoding="utf-8")


def _requirements(extra: set[str]) -> list[str]:
    """List the packages of the `extra` modules and of the serving code's top-level imports, with our versions."""
    sources = (file.read_text(encoding="utf-8") for name in SERVING_FOLDERS for file in (ROOT / name).rglob("*.py"))
    modules = {found for source in sources for found in re.findall(r"^(?:from|import) (\w+)", source, re.MULTILINE)}
    providers = importlib.metadata.packages_distributions()
    needed = (modules | extra) - OWN_MODULES - ALREADY_ON_A_SPACE
    packages = {_package_name(name) for module in needed for name in providers.get(module, [])}
    declared = [line for line in importlib.metadata.requires("howsure") or [] if "extra ==" not in line]
    with_version = {_package_name(line): line for line in [*declared, ZERO_GPU_TORCH]}
    return [with_version.get(name, name) for name in sorted(packages)]


def _package_name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0].replace("_", "-").lower()


def _literal_markdown(text: str) -> str:
    """Escape text so that Markdown shows it as it is."""
    return "".join(f"\\{char}" if char in string.punctuation else char for char in text)
