"""What the Python API returns. Each prints what its command prints."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch

from howsure.reports.audit import FINDINGS_FILE, write_audit
from howsure.reports.markup import REPORT_FILE
from model.bundle.storage import Bundle
from model.classifier import Classifier
from model.text import counted, listed, printable, quoted
from training.data.audit import Audit, Finding, Kind
from training.data.sources import source_name
from training.training_summary import training_summary

FINDING_NOUNS: dict[Kind, str] = {
    "label": "doubtful label",
    "outlier": "outlier",
    "copy": "copied photo",
    "unreadable": "unreadable file",
    "unlabelled": "unlabelled photo",
    "mask": "mask",
}


@dataclass(frozen=True, repr=False)
class Audited:
    audit: Audit
    folder: Path
    table: Path | None = None  # the list of findings
    failure: str | None = None  # why no report was written

    @classmethod
    def written(cls, folder: Path, audit: Audit, source: str) -> Self:
        """Write the audit's report to a folder."""
        return cls(audit, folder, write_audit(audit, source_name(source), folder))

    @classmethod
    def beside(cls, bundle: Path, audit: Audit, source: str) -> Self:
        """Write the report beside a model's folder. It shows photos, so it must not be published with the model."""
        folder = Path(f"{bundle.resolve() if bundle.name in ('', '..') else bundle}-audit")
        try:
            return cls.written(folder, audit, source)
        except OSError as error:
            return cls(audit, folder, failure=error.strerror)

    @property
    def findings(self) -> list[Finding]:
        return self.audit.findings

    def __repr__(self) -> str:
        if self.failure:
            return f"The audit could not be written to {printable(str(self.folder))}: {self.failure}"
        kinds = Counter(finding.kind for finding in self.findings)
        found = listed(counted(count, FINDING_NOUNS[kind]) for kind, count in kinds.items())
        report = printable(str(self.folder / REPORT_FILE))
        text = f"The audit of the photos and their labels found {found or 'no problem'}. Wrote {report}"
        if self.audit.unchecked:
            names = printable(listed(map(quoted, self.audit.unchecked)))
            text = f"The audit could not check the labels of {names}: too few subjects. {text}"
        if self.table and self.table.name != FINDINGS_FILE:
            text += f", and {self.table.name} beside your edited one"
        return text


class Trained(Classifier):
    """A classifier that has just been written. What was measured about it is in `metadata`."""

    def __init__(self, bundle: Bundle, device: torch.device, folder: Path, audited: Audited | None = None) -> None:
        super().__init__(bundle, device)
        self.folder = folder
        self.audited = audited

    def __repr__(self) -> str:
        lines = [*training_summary(self.metadata, self.audited.audit if self.audited else None), ""]
        if self.audited:
            lines.append(repr(self.audited))
        return "\n".join([*lines, f"Wrote {printable(str(self.folder))}"])
