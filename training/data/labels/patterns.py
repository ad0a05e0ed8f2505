"""Labels and subjects that a regular expression reads from an image's path."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from model.errors import UserError
from model.text import listed, quoted
from training.data.labels.inputs import LabelInputs
from training.data.labels.names import Parts, setting

USUAL_PATTERNS = (
    r"([^/]+?)[-_. !(]+\d+\)?\.\w+$",  # cat.0.jpg, Class 1-!-0.jpg
    r"([^/\d]+)\d+\.\w+$",  # cat0.jpg
    r"([^/_. -]+)[-_. ][^/]*$",  # the first word of a name
    r"([^/_. -]+)\.\w+$",  # the last
)
INNERMOST_FOLDER = r"([^/]+)/[^/]+$"


def read_from_paths(inputs: LabelInputs, key: str, pattern: str) -> dict[int, str]:
    """Return what a pattern's group matches in each path. Refuse the user's `data.<key>` if it matches nothing."""
    try:
        expression = re.compile(pattern)
    except re.error as error:
        fault = f"nor a regular expression ({error})"
    else:
        if (groups := _groups(expression, inputs.paths)) or not inputs.paths:
            return groups
        fault = f"and is not found in paths such as {'/'.join(inputs.paths[0])}"
        if not expression.groups:
            fault = "nor a regular expression with a (group)"
    if inputs.model_classes:
        return {}
    columns = f" (there are {listed(map(quoted, inputs.headings), limit=20)})" if inputs.headings else ""
    raise UserError(f"data.{key} {quoted(pattern)} is no column of a label table{columns}, {fault}")


def offered_pattern(paths: Sequence[Parts], in_storage: bool) -> str:
    """Offer the setting that takes classes from the folders within storage folders, or from the files' names."""
    counts = Counter(folder[-1] for folder in {parts[:-1] for parts in paths} if len(folder) > 1)
    if in_storage and len(counts) > 1 and counts.total() >= 1.5 * len(counts):  # the inner folders' names recur
        classes = listed(map(quoted, sorted(counts)))
        return f"if the folders in them are the classes ({classes}), add {setting('label', INNERMOST_FOLDER)}"
    for pattern in USUAL_PATTERNS:
        counts = Counter(_groups(re.compile(pattern), paths).values())
        are_words = all(any(map(str.isalpha, name)) for name in counts)
        repeat = 1 < len(counts) <= counts.total() / 2
        if are_words and repeat and counts.total() > len(paths) / 2:
            classes = listed(map(quoted, sorted(counts)))
            return f"if the file names give the classes ({classes}), add {setting('label', pattern)}"
    return ""


def _groups(expression: re.Pattern[str], paths: Sequence[Parts]) -> dict[int, str]:
    """Map each image in whose path the expression is found to the text of its groups."""
    matches = (expression.search(unicodedata.normalize("NFC", "/".join(parts))) for parts in paths)
    groups = ("/".join(filter(None, match.groups())).strip() if match else "" for match in matches)
    return {image: group for image, group in enumerate(groups) if group}
