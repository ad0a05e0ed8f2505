"""The routes that the Teach tab's script calls. They lie under `/page`, where the guard asks for the password."""

import asyncio
import io
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import Response
from PIL import Image
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from howsure.teach.folder.journal import decoded, encoded
from howsure.teach.folder.listing import PILE
from howsure.teach.folder.names import class_name, classes_by_folder, similar_class
from howsure.teach.folder.store import GONE
from howsure.teach.learner import Learner
from howsure.teach.questions import Claims
from howsure.teach.saves import Saves
from howsure.teach.views import Name, Snapshot, TabState, render
from howsure.web.api import uploaded
from model.errors import UnreadableImage, UserError
from model.images.reader import read_image
from model.text import counted, printable

SMALL_SIDE, LARGE_SIDE = 256, 900
Action = Annotated[str, Query(pattern=r"^[\w-]{1,64}$")]


class Change(BaseModel):
    """Classes and photos are named as the page was given them, and `typed` is a name that a person wrote."""

    photos: list[Name] = []
    versions: dict[Name, str] = {}  # of the photos, as they were shown
    opened: Name = ""  # the class to be changed
    home: Name = ""  # the class that photos are to go to
    typed: str | None = None


def _refusing() -> Iterator[None]:
    """Send a `UserError` to the page as a sentence."""
    try:
        yield
    except UserError as error:
        raise HTTPException(409, printable(str(error))) from None


def teach_routes(learner: Learner, saves: Saves) -> APIRouter:
    """Build the routes under `/page/teach`, through which the Teach tab reads and changes the folder."""
    routes = APIRouter(prefix="/page/teach", include_in_schema=False, dependencies=[Depends(_refusing)])
    store = learner.store
    claims = Claims()

    def as_shown(change: Change) -> tuple[list[str], str]:
        """Return the photos that are still what the person saw, and a sentence about any others."""
        listing = store.listing.refreshed(store.root, [path for path in change.photos if path in store.listing.found])
        now = {path: listing.version_of(path) for path in change.photos}
        same = [path for path, version in now.items() if version and change.versions.get(path, version) == version]
        if len(same) == len(now):
            return same, ""
        return same, f"Left alone, because someone else got there first: {counted(len(now) - len(same), 'photo')}."

    @routes.post("/view")
    def view(tab: TabState) -> dict[str, Any]:
        with claims.lock:
            page = Snapshot(learner, saves, tab, claims.of_others(tab.who))
            claims.renew(tab.who, page.on_screen)
        return {
            "regions": {region: {"tag": tag, "html": html} for region, tag, html in page.changed_regions()},
            "view": page.view,
            "keys": list(map(encoded, page.keys)),
            "undone": [action for action in tab.corrections if action not in store.journal.actions],
            "model": page.fitted.number,
            "learning": page.learning,
        }

    @routes.get("/photo")
    def photo(path: str, large: bool = False) -> Response:
        """Send a picture of a photo, and never its file: a browser cannot show every format, and might run one."""
        side = LARGE_SIDE if large else SMALL_SIDE
        try:
            picture = read_image(store.photo(decoded(path)), side)
        except UnreadableImage as error:
            raise HTTPException(422, str(error)) from None
        picture.thumbnail((side, side), Image.Resampling.BILINEAR)
        picture.save(content := io.BytesIO(), "JPEG", quality=88)
        kept = {"Cache-Control": "private, max-age=3600"}  # its address changes when the file does
        return Response(content.getvalue(), media_type="image/jpeg", headers=kept)

    @routes.post("/add")
    async def add(
        request: Request, action: Action, name: str, home: str = "", typed: str | None = None, correction: bool = False
    ) -> None:
        async with uploaded(request) as file:
            content = await asyncio.to_thread(file.read)
            await asyncio.to_thread(read_image, content)
        label = decoded(home) if typed is None else typed
        await asyncio.to_thread(store.add, action, label, name, content, typed is not None, correction)

    @routes.post("/by-folder")
    def by_folder(names: list[str]) -> dict[str, Any]:
        homes = [printable(home) for home in classes_by_folder(names)]
        return {"homes": homes, "html": render("regions.html", region="by-folder", counts=Counter(homes))}

    @routes.post("/check-name")
    def check_name(change: Change) -> dict[str, Any] | None:
        """Refuse a name that no class can have, or else give the class that has it or nearly has it, if any."""
        others = [name for name in store.listing.classes if name != change.opened]
        existing = store.listing.folder_for(" ".join((change.typed or "").split()))
        found = existing if existing in others else similar_class(class_name(change.typed or "", others), others)
        return {"home": encoded(found), "name": printable(found), "same": found == existing} if found else None

    @routes.post("/make")
    def make(action: Action, change: Change) -> None:
        store.make_class(action, change.typed or "")

    @routes.post("/rename")
    def rename(action: Action, change: Change) -> dict[str, str]:
        return {"home": encoded(store.rename_class(action, change.opened, change.typed or ""))}

    @routes.post("/merge")
    def merge(action: Action, change: Change) -> None:
        store.merge_class(action, change.opened, change.home)

    @routes.post("/drop")
    def drop(action: Action, change: Change) -> None:
        store.remove_class(action, change.opened)

    @routes.post("/label")
    def label(action: Action, change: Change) -> dict[str, str]:
        photos, note = as_shown(change)
        if change.typed is None and change.home not in (PILE, *store.listing.classes):
            return {"note": GONE}
        if photos:
            model_chosen = set(filter(learner.ranking.is_model_chosen, photos))
            store.label(action, photos, change.typed or change.home, change.typed is not None, model_chosen)
        return {"note": note}

    @routes.post("/remove")
    def remove(action: Action, change: Change) -> dict[str, str]:
        photos, note = as_shown(change)
        store.remove(action, photos)
        return {"note": note}

    @routes.post("/approve")
    def approve(action: Action, change: Change) -> dict[str, str]:
        photos, note = as_shown(change)
        store.approve(action, photos)
        return {"note": note}

    @routes.post("/normal")
    def normal(change: Change) -> None:
        store.name_normal(change.home)

    @routes.post("/mark")
    def mark(action: Action) -> None:
        store.mark_model_chosen(action, Snapshot(learner, saves, TabState(tags={})).unmarked)

    @routes.post("/undo")
    def undo(action: Action) -> dict[str, Any]:
        made = {step.target for step in store.journal.actions.get(action, []) if step.kind == "make"}
        restored = store.undo(action)
        kept = [f"The class '{name}' stays, as it has other files now." for name in made & set(store.listing.classes)]
        return {"restored": list(map(encoded, reversed(restored))), "note": printable(" ".join(kept))}

    @routes.post("/save")
    def save() -> int:
        return saves.save(learner.latest_model())

    @routes.get("/saved/{number}.zip")
    def download(number: int) -> Response:
        if number not in saves.numbers(store.listing.classes):
            raise HTTPException(404, "not found")
        return Response(saves.zipped(number), media_type="application/zip")

    return routes
