"""Labels and subjects that are read from an image's path."""

import fnmatch
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from model.errors import UserError
from training.data.labels.names import BURST, Parts, listed, setting

# The name before a number, as in `cat.0.jpg`, `Class 1-!-0.jpg` and `cat0.jpg`; the first word of a name; and the last.
USUAL_PATTERNS = (
    r"([^/]+?)[-_. !(]+\d+\)?\.\w+$",
    r"([^/\d]+)\d+\.\w+$",
    r"([^/_. -]+)[-_. ][^/]*$",
    r"([^/_. -]+)\.\w+$",
)
HOLDER = r"([^/]+)/[^/]+$"


def read_from_paths(key: str, pattern: str, paths: Sequence[Parts], headings: Sequence[str] = ()) -> dict[int, str]:
    """The pattern's group, for each path that it is found in. Raises `UserError` if that is none."""
    columns = f"no column of a label table (there are {listed(headings, 20)})" if headings else "no table's column"
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise UserError(f"data.{key} '{pattern}' is {columns}, nor a regular expression ({error})") from error
    if not expression.groups:
        raise UserError(f"data.{key} '{pattern}' is {columns}, nor a regular expression with a (group)")
    if not (found := _groups(expression, paths)) and paths:
        raise UserError(f"data.{key} '{pattern}' is {columns}, and is not found in paths such as {'/'.join(paths[0])}")
    return found


def offered_pattern(paths: Sequence[Parts], in_parts: bool) -> str:
    """The setting that takes classes from these files' names, or from the folders in each part, if they hold any."""
    inner = Counter(folder[-1] for folder in {parts[:-1] for parts in paths} if len(folder) > 1)
    if in_parts and len(inner) > 1 and inner.total() >= 1.5 * len(inner):
        return f"if the folders in them are the classes ({listed(sorted(inner))}), add {setting('label', HOLDER)}"
    for pattern in USUAL_PATTERNS:
        counts = Counter(_groups(re.compile(pattern), paths).values())
        worded = all(any(map(str.isalpha, name)) for name in counts)
        if worded and 1 < len(counts) <= counts.total() / 2 and counts.total() > len(paths) / 2:
            return f"if the file names give the classes ({listed(sorted(counts))}), add {setting('label', pattern)}"
    return ""


def subject_in_path(parts: Parts, label: str) -> str:
    """What Roboflow made several versions of, or a burst of the camera."""
    original, versioned, _ = parts[-1].rpartition(".rf.")
    if versioned:
        return f"{label}/{original}"  # two classes may each have had a `1.jpg`
    return "/".join(parts[:-1]) if len(parts) > 2 and parts[-2].startswith(BURST) else ""


def matcher(glob: str) -> re.Pattern[str]:
    """For `/a/path/` in which `glob` matches a name, or several in a row."""
    pattern = unicodedata.normalize("NFC", glob).replace("\\", "/").removeprefix("./").strip("/").removeprefix("**/")
    return re.compile(fnmatch.translate(f"*/{pattern}/*"), re.IGNORECASE)


def _groups(expression: re.Pattern[str], paths: Sequence[Parts]) -> dict[int, str]:
    found = (expression.search(unicodedata.normalize("NFC", "/".join(parts))) for parts in paths)
    groups = ("/".join(filter(None, match.groups())).strip() if match else "" for match in found)
    return {number: group for number, group in enumerate(groups) if group}
