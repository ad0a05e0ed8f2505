"""The record from which labels, splits and subjects are decided."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from training.data.labels.names import Parts, is_placeholder, match_key
from training.data.labels.table_files import SEVERAL
from training.data.labels.tables import Table
from training.recipe import DataSettings


@dataclass(frozen=True)
class LabelInputs:
    """A source's image paths and tables, with the user's settings. An image is known by its index in `paths`.

    If the source is read for a trained model, `model_classes` holds the `match_key` of each of its classes. The
    settings were then stored with that model, so one that does not fit this source is ignored, and not refused.
    """

    paths: Sequence[Parts]
    tables: Sequence[Table]
    settings: DataSettings
    model_classes: frozenset[str] = frozenset()

    @cached_property
    def headings(self) -> list[str]:
        return list(dict.fromkeys(heading for table in self.tables for heading in table.columns))

    @cached_property
    def declared_classes(self) -> set[str]:
        """Return the keys of the names that are classes however they look: the model's, and those in `data.groups`."""
        return {*self.model_classes, *(match_key(name) for group in self.settings.groups.values() for name in group)}

    def means_no_label(self, name: str) -> bool:
        """Say whether a cell or a folder's name stands for a missing label."""
        if match_key(name) in map(match_key, self.settings.no_label):
            return True
        return is_placeholder(name) and match_key(name) not in self.declared_classes

    def tables_with(self, heading: str) -> list[Table]:
        return [table for table in self.tables if table.columns.get(heading)]

    def cells_under(self, heading: str) -> Iterator[tuple[int, str]]:
        """Yield each value of a column, from all the tables, with its image."""
        for table in self.tables_with(heading):
            for image, cell in table.columns[heading].items():
                yield from ((image, value) for value in cell.split(SEVERAL))
