"""Which of the tables' columns gives the label, the split and the subject."""

import ast
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache

from model.errors import UserError
from training.data.labels.names import listed, match_key, plain_split, setting, words
from training.data.labels.tables import ONE_HOT, Table, is_label_heading

Cells = dict[int, str]  # by image

# Labels by their name, but only where no other column could be one.
KIND_WORDS = frozenset({"category", "species", "breed", "diagnosis", "dx", "grade", "level", "finding", "defect"})
FILE_FACTS = re.compile(
    r"\b(width|height|size|bytes|channels|mode|format|ext|extension|resolution|date|time|timestamp|year|created|updated"
    r"|modified|licen[cs]e|author|photographer|owner|annotator|credit|source|camera|url|md|sha|hash|checksum|notes?"
    r"|comments?|caption|description|location|device|scanner|operator|user|batch|iso|exposure"
    r"|fold|kfold|[xy] ?(min|max))\b"
)
SPLIT_HEADING = re.compile(r"(data )?(split|set|subset|partition|usage|phase)|dataset")
SUBJECT_HEADING = re.compile(
    r"(patient|lesion|subject|group|participant|specimen|individual)( (id|no|number))?|(patient|subject|lesion)id"
    r"|(person|case|study|session|video|scene|sequence|seq|slide|animal|tile|observation) ?id"
)
NO_NAME = frozenset({"", "na", "n/a", "nan", "none", "null", "unknown", "-", "-1", "?"})
PART = re.compile(
    r"(.*\b)?(part|batch|chunk|shard|images?|img|data|folder|session|shoot)\W*\d+"
    r"|(mon|tues|wednes|thurs|fri|satur|sun)day|20\d\d\W?\d\d\W?\d\d"
)


def headings(tables: Iterable[Table]) -> list[str]:
    return list(dict.fromkeys(heading for table in tables for heading in table.columns))


def cells_under(heading: str, tables: Iterable[Table]) -> Iterator[tuple[int, str]]:
    """Each that is not empty, with its image."""
    for table in tables:
        if heading in table.columns:
            yield from (pair for pair in zip(table.images, table.columns[heading], strict=True) if pair[1])


def labels_under(heading: str, tables: Sequence[Table]) -> dict[int, tuple[str, ...]]:
    """An image has several where its rows disagree, or where a cell lists them."""
    values = {cell for _, cell in cells_under(heading, tables)}

    @cache
    def labels_in(cell: str) -> tuple[str, ...]:
        if cell[0] + cell[-1] in ("[]", "{}"):
            try:
                return tuple(_flattened(ast.literal_eval(cell)))
            except (ValueError, SyntaxError, TypeError, RecursionError):
                return (cell,)
        parts = tuple(part.strip() for part in re.split(r"[|;,]", cell))
        return parts if values.issuperset(parts) else (re.sub(r"^(\d+)\.0$", r"\1", cell),)

    found: dict[int, tuple[str, ...]] = {}
    for image, cell in cells_under(heading, tables):
        labels = labels_in(cell)
        if image in found or len(labels) > 1:
            labels = tuple({match_key(label): label for label in (*labels, *found.get(image, ()))}.values())
        if labels:
            found[image] = labels
    return found


def label_columns(tables: Sequence[Table], folders: Cells, known: Collection[str]) -> list[str]:
    """One, unless tables of different images name theirs differently. None where the classes are left to `folders`."""
    classes, keys = sorted(set(folders.values())), set(map(match_key, known))
    taken = {split_column(tables), *subject_columns(tables)}
    columns = {heading: dict(cells_under(heading, tables)) for heading in headings(tables) if heading not in taken}
    possible = {heading: cells for heading, cells in columns.items() if cells and _could_label(heading, cells, keys)}
    fitting = {heading: cells for heading, cells in possible.items() if _mostly_among(cells.values(), keys)}
    if not fitting and _mostly_among(classes, keys):
        return []
    chosen, by_name = _likeliest(fitting or possible)
    rivals = len(classes) > 1 and not are_parts(classes) and not fitting
    if rivals and chosen:
        first, names = possible[chosen[0]], set(map(match_key, classes))
        if by_name and _mostly_among(first.values(), names):
            rivals = False
        elif by_name and _are_numbers(first) and _agree(first, folders):
            return []
        elif by_name:  # but not a list of a few blurred photos, or of boxes around one kind of thing
            rivals = (
                2 * sum(len(possible[heading]) for heading in chosen) < len(folders) or len(set(first.values())) < 2
            )
        else:
            repeated = any(_agree(possible[heading], folders) for heading in chosen)
            chosen = [h for h in chosen if not _follows(possible[h], folders) and (_is_kind(h) or not repeated)]
            rivals = repeated or not all(map(_is_kind, chosen))
    if not chosen:
        return []
    apart = [heading for heading in chosen[1:] if by_name and possible[heading].keys().isdisjoint(possible[chosen[0]])]
    if not rivals and all(heading in apart or _agree(possible[chosen[0]], possible[heading]) for heading in chosen[1:]):
        return [chosen[0], *apart]
    choices = [(heading, sorted(set(possible[heading].values()))) for heading in chosen[:12]]
    offers = [
        f"{setting('label', name)} ({listed(values, 3)})" for name, values in choices + [("folder", classes)] * rivals
    ]
    tables_named = listed([table.name for table in tables], 3)
    raise UserError(f"{tables_named}: more than one thing could be the label; add {' or '.join(offers)}")


def _likeliest(possible: Mapping[str, Cells]) -> tuple[list[str], bool]:
    """Those in words come first. Also whether their headings or their form say that they are labels."""
    named = [heading for heading in possible if is_label_heading(heading)] or [ONE_HOT] * (ONE_HOT in possible)
    chosen = sorted(named or possible, key=lambda heading: _are_numbers(possible[heading]))
    if named and _are_numbers(numbers := possible[chosen[0]]):  # `label` is 0 or 1, and `animal` says the same
        chosen[:0] = [h for h, cells in possible.items() if not _are_numbers(cells) and _agree(cells, numbers)][:1]
    return chosen, bool(named)


def _is_kind(heading: str) -> bool:
    return not KIND_WORDS.isdisjoint(words(heading))


def split_column(tables: Sequence[Table]) -> str | None:
    for heading in headings(tables):
        kinds = [split_in(cell) for cell in {cell for _, cell in cells_under(heading, tables)}]
        named = SPLIT_HEADING.fullmatch(" ".join(words(heading)))
        if (named and any(kinds)) or (all(kinds) and {"train"} < set(kinds) and not is_label_heading(heading)):
            return heading
    return None


@cache
def split_in(cell: str) -> str:
    kind = plain_split(re.sub(r"(?i)^(public|private)", "", cell))
    return {"dev": "val", "eval": "val", "holdout": "test"}.get(cell.lower(), kind if kind != "unlabelled" else "")


def subject_columns(tables: Iterable[Table]) -> list[str]:
    return [heading for heading in headings(tables) if SUBJECT_HEADING.fullmatch(" ".join(words(heading)))]


def subjects_under(heading: str, tables: Iterable[Table]) -> Cells:
    return {image: cell for image, cell in cells_under(heading, tables) if cell.lower() not in NO_NAME}


def are_parts(folders: Collection[str]) -> bool:
    """Whether they only divide the images up, as `part_1` and `part_2` or days do."""
    return all(PART.fullmatch(match_key(name)) for name in folders)


def _could_label(heading: str, cells: Cells, known: Collection[str]) -> bool:
    values = set(cells.values())
    if heading == ONE_HOT:
        return bool(known) or sum(len(json.loads(value)) == 1 for value in values) > 1
    if is_label_heading(heading) or _mostly_among(values, known):
        return True
    measured = any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", value) for value in values)
    return 1 < len(values) <= len(cells) / 2 and not measured and not FILE_FACTS.search(" ".join(words(heading)))


def _mostly_among(names: Iterable[str], keys: Collection[str]) -> bool:
    distinct = set(names) if keys else set()
    return 2 * sum(match_key(name) in keys for name in distinct) > len(distinct)


def _are_numbers(cells: Cells) -> bool:
    return all(re.fullmatch(r"-?[\d.]+", cell) for cell in set(cells.values()))


def _follows(one: Mapping[int, str], other: Mapping[int, str]) -> bool:
    """Whether images that share a value in `other` share one in `one` too."""
    pairs = {(cell, other[image]) for image, cell in one.items() if image in other}
    return 0 < len(pairs) == len({cell for _, cell in pairs})


def _agree(one: Mapping[int, str], other: Mapping[int, str]) -> bool:
    """Whether they sort the images that they share into the same groups, whatever they call those."""
    return _follows(one, other) and _follows(other, one)


def _flattened(value: object) -> Iterator[str]:
    if isinstance(value, dict | list | set):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _flattened(item)
    else:
        yield str(value)
