"""Filling HTML templates, with everything that a user named escaped."""

import base64
import io
from pathlib import Path

import jinja2
from PIL import Image

from howsure.reports import charts
from model.networks.test_time_augmentation import VIEW_NAMES
from model.text import counted, listed, percent, printable, share
from model.uncertainty import binned_error, noise_floor, wilson

SHARED_TEMPLATES = Path(__file__).parent / "templates"
REPORT_FILE = "report.html"


def environment(*folders: Path) -> jinja2.Environment:
    """The templates in `folders`, which may also use the shared charts and their style."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, SHARED_TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {"percent": percent, "share": share, "printable": printable, "spec": format}
    templates.filters |= {
        "grouped": "{:,}".format,
        "counted": counted,
        "listed": listed,
        "ece": binned_error,
        "noise_floor": noise_floor,
        "views": VIEW_NAMES.get,
    }
    templates.globals |= {"charts": charts, "wilson": wilson}
    return templates


TEMPLATES = environment()


def thumbnail_url(picture: Image.Image, side: int = 192) -> str:
    small = picture.copy()
    small.thumbnail((side, side), Image.Resampling.BILINEAR)
    return data_url(small, "jpeg" if max(small.size) > 64 else "png")


def data_url(picture: Image.Image, kind: str = "png") -> str:
    """A picture that travels inside its page, so no file has to be kept for it."""
    encoded = io.BytesIO()
    picture.save(encoded, kind, quality=85, compress_level=1)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"
