"""Filling HTML templates, with everything that a user named escaped."""

import base64
import io
from pathlib import Path

import jinja2
from PIL import Image

from howsure.reports import charts
from model import performance
from model.errors import UserError
from model.networks.test_time_augmentation import VIEWS_NOTE
from model.text import counted, listed, percent, printable, quoted, share
from model.uncertainty import binned_error, noise_floor

SHARED_TEMPLATES = Path(__file__).parent / "templates"
REPORT_FILE = "report.html"


def environment(*folders: Path) -> jinja2.Environment:
    """Set up the templates in `folders`, which may also use the shared charts and their style."""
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
        "quoted_name": quoted,
        "ece": binned_error,
        "noise_floor": noise_floor,
        "views_note": VIEWS_NOTE.get,
    }
    templates.globals |= {"charts": charts, "performance": performance}
    return templates


TEMPLATES = environment()


def require_own_report(folder: Path, companion: str) -> None:
    """Refuse a folder whose report is of another kind. `companion` is a file that is written with this kind."""
    if (folder / REPORT_FILE).exists() and not (folder / companion).exists():
        raise UserError(f"{folder} holds another kind of report, which would be lost; choose another --out")


def thumbnail_url(picture: Image.Image, side: int = 192) -> str:
    """Shrink a picture, and encode it as a data URL."""
    small = picture.copy()
    small.thumbnail((side, side), Image.Resampling.BILINEAR)
    return data_url(small, "jpeg" if max(small.size) > 64 else "png")


def data_url(picture: Image.Image, kind: str = "png") -> str:
    """Encode a picture so that it travels inside its page, and no file has to be kept for it."""
    encoded = io.BytesIO()
    picture.save(encoded, kind, quality=85, compress_level=1)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"
