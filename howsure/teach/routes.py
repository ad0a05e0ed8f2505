"""What the Teach tab's script calls. They lie under `/page`, where the guard asks for the password."""

import asyncio
import io
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import Response
from PIL import Image
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from howsure.teach.learner import NO_MODEL, Learner
from howsure.teach.names import classes_by_folder
from howsure.teach.saves import save_next, saved_numbers, zipped
from howsure.teach.store import decoded, encoded
from howsure.teach.views import Name, Scene, Sight, render
from howsure.web.api import uploaded
from model.errors import UnreadableImage, UserError
from model.images.reader import read_image
from model.text import printable

SMALL_SIDE, LARGE_SIDE = 256, 900
SAVE_SECONDS = 60  # for the last change to be learnt
Action = Annotated[str, Query(pattern=r"^[\w-]{1,64}$")]


class Change(BaseModel):
    """Classes and photos are named as the page was given them, and `typed` is a name that a person wrote."""

    photos: list[Name] = []
    home: Name = ""
    typed: str | None = None


def _refusing() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise HTTPException(409, printable(str(error))) from None


def teach_routes(learner: Learner, out: Path) -> APIRouter:
    routes = APIRouter(prefix="/page/teach", include_in_schema=False, dependencies=[Depends(_refusing)])
    store = learner.store

    @routes.post("/view")
    def view(sight: Sight) -> dict[str, Any]:
        scene = Scene(learner, out, sight)
        regions = {region: {"tag": tag, "html": html} for region, tag, html in scene.changed_regions()}
        return {"regions": regions, "lesson": scene.lesson.number, "learning": scene.learning}

    @routes.get("/photo")
    def photo(path: str, large: bool = False) -> Response:
        """A picture of it, never the file: a browser cannot show every format, and might run one."""
        side, content = LARGE_SIDE if large else SMALL_SIDE, io.BytesIO()
        try:
            picture = read_image(store.photo(decoded(path)), side)
        except UnreadableImage as error:
            raise HTTPException(422, str(error)) from None
        picture.thumbnail((side, side), Image.Resampling.BILINEAR)
        picture.save(content, "JPEG", quality=88)
        kept = {"Cache-Control": "private, max-age=3600"}  # its address changes when the file does
        return Response(content.getvalue(), media_type="image/jpeg", headers=kept)

    @routes.post("/add")
    async def add(request: Request, action: Action, name: str, home: str = "", typed: str | None = None) -> bool:
        async with uploaded(request) as file:
            content = await asyncio.to_thread(file.read)
            await asyncio.to_thread(read_image, content)
        label = decoded(home) if typed is None else typed
        return await asyncio.to_thread(store.add, action, label, name, content, typed is not None)

    @routes.post("/by-folder")
    def by_folder(names: list[str]) -> dict[str, Any]:
        homes = [printable(home) for home in classes_by_folder(names)]
        return {"homes": homes, "html": render("regions.html", region="by-folder", counts=Counter(homes))}

    @routes.post("/make")
    def make(action: Action, change: Change) -> None:
        store.make_class(action, change.typed or "")

    @routes.post("/rename")
    def rename(action: Action, change: Change) -> str:
        return encoded(store.rename_class(action, change.home, change.typed or ""))

    @routes.post("/drop")
    def drop(action: Action, change: Change) -> None:
        store.remove_class(action, change.home)

    @routes.post("/label")
    def label(action: Action, change: Change) -> None:
        typed = change.typed
        store.label(action, change.photos, change.home if typed is None else typed, typed is not None)

    @routes.post("/remove")
    def remove(action: Action, change: Change) -> None:
        store.remove(action, change.photos)

    @routes.post("/approve")
    def approve(action: Action, change: Change) -> None:
        for path in change.photos:
            store.approve(action, path)

    @routes.post("/undo")
    def undo(action: Action) -> list[str]:
        return list(map(encoded, store.undo(action)))

    @routes.post("/save")
    def save() -> int:
        store.look()
        deadline = time.monotonic() + SAVE_SECONDS
        while (lesson := learner.lesson).labelled != store.listing.labelled:
            if time.monotonic() > deadline:
                raise UserError("It is still learning the latest photos. Save when it has finished.")
            time.sleep(0.05)
        if not lesson.bundle:
            raise UserError(NO_MODEL)
        return save_next(lesson.bundle, out)

    @routes.get("/saved/{number}.zip")
    def download(number: int) -> Response:
        if number not in saved_numbers(out):
            raise HTTPException(404, "not found")
        return Response(zipped(out / str(number)), media_type="application/zip")

    return routes
