"""The Gradio page, and the endpoint for `gradio_client`."""

import base64
from pathlib import Path
from typing import Any

import gradio as gr

from howsure.engine import Engine
from howsure.formats import Answer, csv_lines
from howsure.web.answer_card import answer_card
from howsure.web.rendering import render
from howsure.web.uploads import Uploads
from model.errors import UnreadableImage
from model.images.reader import MAX_BYTES, TOO_MANY_BYTES

EXAMPLES = Path(__file__).parents[1] / "examples"
MAX_WAITING = 64
# Gradio drops a whole upload if one file is too large, so the page's script sends this in that file's place.
OVERSIZED = "howsure: this file was too large to send"
Upload = dict[str, Any]


def build_page(engine: Engine, uploads: Uploads) -> gr.Blocks:
    metadata = engine.metadata
    invitation = render("invitation.html", classes=metadata.classes)

    def path_of(upload: Upload) -> Path:
        if not isinstance(upload, dict) or not uploads.holds(upload.get("path")):
            raise gr.Error("Upload the file itself, with handle_file.", print_exception=False)
        return Path(upload["path"])

    def answer_one(upload: Upload | None) -> str:
        if not upload:
            return invitation
        try:
            picture = engine.picture(path_of(upload))
        except UnreadableImage as error:
            return render("refusal.html", file=_name(upload), cause=_cause(path_of(upload), error))
        pixels = metadata.preprocessing.pixels(picture)
        return answer_card(picture, pixels, engine.examine(pixels), metadata)

    def answer_many(batch: list[Upload] | None, progress: gr.Progress = gr.Progress()) -> tuple[str, None]:  # noqa: B008
        files, answers = [path_of(upload) for upload in batch or []], []
        with uploads.kept(files):
            for upload, (file, outcome) in zip(batch or [], engine.predict_files(files), strict=True):
                name = _name(upload)
                answers.append(
                    Answer(name, error=_cause(file, outcome))
                    if isinstance(outcome, Exception)
                    else Answer(name, outcome)
                )
                progress((len(answers), len(files)), unit="files")
        table = "".join(f"{line}\r\n" for line in csv_lines(answers, metadata.classes))
        download = base64.b64encode(table.encode("utf-8-sig")).decode()  # Excel needs the mark to read accents
        return render("batch.html", answers=answers, csv=download), None

    def predict(image: gr.FileData) -> dict[str, Any]:
        """Classify one image. The reply is that of POST /v1/predict."""
        try:
            pixels = engine.pixels(path_of(image)).result()  # type: ignore[arg-type]  # it arrives as a dict
        except UnreadableImage as error:
            raise gr.Error(str(error), print_exception=False) from None
        return engine.predict(pixels).result().model_dump(mode="json")

    with gr.Blocks(title="howsure", analytics_enabled=False, fill_width=True) as page:
        _html(render("heading.html", max_bytes=MAX_BYTES, oversized=OVERSIZED))
        with gr.Tab("One photo"), gr.Row():
            with gr.Column(scale=2, min_width=300):
                photo = gr.Image(label="Your photo", height=280, buttons=[], elem_id="photo")
                examples = {
                    file.stem: base64.b64encode(file.read_bytes()).decode() for file in sorted(EXAMPLES.glob("*.jpg"))
                }
                _html(render("examples.html", examples=examples))
            with gr.Column(scale=4, min_width=300):
                card = _html(invitation, "answer")
        with gr.Tab("Many files"):
            batch = gr.File(label="Your photos", file_count="multiple", height=170, elem_id="batch")
            results = _html("", "results", min_height=80)
        with gr.Tab("The model"):
            _html(render("model.html", metadata=metadata), "model")
        _html(render("footer.html"))

        # Without `preprocess=False`, Gradio would decode the file its own way before our reader saw it.
        photo.change(
            answer_one,
            photo,
            card,
            preprocess=False,
            show_progress="minimal",
            scroll_to_output=True,
            concurrency_limit=4,
            api_name="page",
            api_visibility="undocumented",
        )
        batch.upload(
            answer_many,
            batch,
            [results, batch],
            preprocess=False,
            show_progress_on=results,
            concurrency_limit=2,
            api_visibility="private",
        )
        gr.api(predict, api_name="predict", concurrency_limit=16)

    def forget_deleted_files() -> None:
        """Gradio notes the name of every upload, and would keep it for ever."""
        for names in page.temp_file_sets:
            names.difference_update([name for name in list(names) if not Path(name).exists()])

    uploads.after_sweep = forget_deleted_files
    return page.queue(max_size=MAX_WAITING, api_open=False)


def _html(content: str, name: str | None = None, min_height: int | None = None) -> gr.HTML:
    return gr.HTML(
        content, elem_id=name, elem_classes="howsure", apply_default_css=False, padding=False, min_height=min_height
    )


def _name(upload: Upload) -> str:
    return str(upload.get("orig_name") or Path(upload["path"]).name)


def _cause(file: Path, error: Exception) -> str:
    if not file.is_file():
        return "the upload has expired; send it again"
    withheld = file.stat().st_size == len(OVERSIZED) and file.read_bytes() == OVERSIZED.encode()
    return TOO_MANY_BYTES if withheld else str(error)
