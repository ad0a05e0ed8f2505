"""Filling HTML templates, with everything that a user named escaped."""

import base64
import io
from pathlib import Path

import jinja2
from PIL import Image

from howsure.reports import charts
from model.bundle.schema import binned_error
from model.networks.test_time_augmentation import VIEW_NAMES
from model.text import percent, printable, share

SHARED_TEMPLATES = Path(__file__).parent / "templates"


def environment(folder: Path) -> jinja2.Environment:
    """The templates in `folder`, which may also use the shared charts and their style."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, SHARED_TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {"percent": percent, "share": share, "printable": printable, "spec": format}
    templates.filters |= {"grouped": "{:,}".format, "ece": binned_error, "views": VIEW_NAMES.get}
    templates.globals["charts"] = charts
    return templates


def data_url(picture: Image.Image, kind: str = "png") -> str:
    """A picture that travels inside its page, so no file has to be kept for it."""
    encoded = io.BytesIO()
    picture.save(encoded, kind, quality=85, compress_level=1)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"
