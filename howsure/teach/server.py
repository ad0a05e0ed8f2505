"""Starting the page with the Teach tab in front."""

import os
from contextlib import closing
from pathlib import Path

from howsure.teach.folder.layout import OTHERWISE, class_entries
from howsure.teach.folder.listing import OWN
from howsure.teach.folder.store import Store
from howsure.teach.gate import Gate, is_loopback
from howsure.teach.learner import Learner, LearningEngine
from howsure.teach.routes import teach_routes
from howsure.teach.saves import Saves
from howsure.teach.views import render
from howsure.web.page import TABS, Site, head_values, page_values
from howsure.web.server import check_address, served, stop_signal, wait_for
from howsure.web.settings import ServerSettings
from model.cpu.allocator import reuse_small_blocks
from model.device import pick_device
from model.errors import UserError
from model.images.finding import is_clutter
from model.text import quoted
from training.console import ConsoleProgress
from training.data.scan import tables_naming_images
from training.inspection.train_memory import MIN_GOOD_PHOTOS
from training.out_folder import require_folder
from training.overrides import Overrides
from training.recipe import PretrainedRecipe, load_recipe

STOP_SECONDS = 1
NEEDS = {"pretrained": "photos of two classes", "inspection": f"{MIN_GOOD_PHOTOS} photos of good parts"}  # for a model


def teach(folder: Path, out: Path | None, settings: ServerSettings, changes: Overrides, recipe_name: str) -> None:
    """Serve the page for teaching a folder, until the process is told to stop."""
    if not settings.password and not is_loopback(settings.host):
        raise UserError(f"teach writes to your disk, so on {settings.host} it needs a password; set HOWSURE_PASSWORD")
    root = folder.resolve()
    recipe = load_recipe(recipe_name, changes) if recipe_name in NEEDS else None
    if not isinstance(recipe, PretrainedRecipe):
        raise UserError(f"teach takes --recipe pretrained or --recipe inspection, and not {quoted(recipe_name)}")
    device = pick_device(settings.device)
    out = (out or Path("runs", root.name)).resolve()
    _check(root, out, recipe)
    check_address(settings)
    store = Store(root)
    if store.listing.found and (tables := tables_naming_images(str(root), recipe.data.exclude)):
        raise UserError(
            f"{root / tables[0]} is a table about these photos, and teaching moves them, which would spoil it; "
            f"move the table out to teach here, or {OTHERWISE}"
        )
    if not os.path.isdir(root / OWN):  # where it has been taught before, the page says what is amiss, and can mend it
        class_entries(root, store.listing, recipe)
    reuse_small_blocks()
    root.mkdir(parents=True, exist_ok=True)
    with closing(LearningEngine(device, NEEDS[recipe_name])) as engine:
        learner = Learner(store, engine, recipe)
        values = page_values(settings, None) | {"inspects": recipe_name == "inspection"}
        site = Site(
            tabs={"teach": "Teach"} | TABS,
            part=lambda name: render("teach_page.html", part=name, **values),
            head=render("teach_head.html", **head_values(recipe.image_size)),
            routes=[teach_routes(learner, Saves(out, root))],
            gate=lambda behind: Gate(behind, bool(settings.password)),
        )
        with served(engine, settings, site):  # photos can be added and labelled while the backbone is fetched
            learner.load_backbone(ConsoleProgress())
            stop = stop_signal()
            threads = learner.start(stop)
            wait_for(stop)
        for thread in threads:
            thread.join(STOP_SECONDS)
        if any(thread.is_alive() for thread in threads):
            os._exit(0)  # a large fit cannot be interrupted, and nothing depends on its end


def _check(root: Path, out: Path, recipe: PretrainedRecipe) -> None:
    """Refuse a folder, an `--out` or a setting that cannot be taught with."""
    if root.exists() and not root.is_dir():
        raise UserError(f"{root} is a file, and teach takes a folder; if it is a zip, unpack it first")
    require_folder(out)
    if out.is_relative_to(root) and not any(map(is_clutter, out.relative_to(root).parts)):
        raise UserError(f"saved models would lie among the classes, in {out}; give an --out that is outside {root}")
    if recipe.data.groups or recipe.data.label not in (None, "folder"):
        raise UserError("teach takes each class from its folder; data.groups and data.label are for `howsure train`")
