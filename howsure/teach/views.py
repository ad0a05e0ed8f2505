"""The parts of the Teach tab, each as HTML. The browser says what it shows, and is sent the parts that have changed."""

import hashlib
import heapq
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, Field

from howsure.reports.markup import environment
from howsure.teach.journal import Step
from howsure.teach.learner import LIKELIEST, NO_MODEL, Guess, Learner
from howsure.teach.listing import PILE, Stamp, home_of
from howsure.teach.reading import path_of
from howsure.teach.saves import fingerprint_of, saved_numbers
from howsure.teach.store import REMOVED, decoded, encoded
from howsure.web import rendering
from model.prediction import Verdict
from training.calibration.out_of_sample import MIN_SUBJECTS
from training.data.audit import Audit
from training.training_summary import is_guessing, next_step

HERE = Path(__file__).parent
TEMPLATES = environment(HERE / "templates", HERE / "scripts", *rendering.FOLDERS)
TEMPLATES.filters |= {"encoded": encoded, "home": home_of, "quoted": lambda path: shlex.quote(str(path))}
TEMPLATES.globals |= {"PILE": PILE, "REMOVED": REMOVED, "NO_MODEL": NO_MODEL, "MIN_SUBJECTS": MIN_SUBJECTS}
TEMPLATES.globals |= {"next_step": next_step, "is_guessing": is_guessing}
SCREENFUL = 18
Name = Annotated[str, AfterValidator(decoded)]
Region = Literal["steps", "work", "glance", "standing", "last", "choices", "known", "model"]


def render(template: str, /, **values: object) -> str:
    return TEMPLATES.get_template(template).render(values)


class Sight(BaseModel):
    """What one browser tab shows. The server keeps none of it."""

    tags: dict[Region, str]  # of the regions on show, as they were last sent
    view: Literal["classes", "class", "label", "confirm", "check", "history"] = "classes"
    opened: Name = ""  # the class, in that view
    count: int = Field(default=60, ge=1)  # of its photos
    held: list[Name] = []  # the photos about which a question is on show
    skipped: list[Name] = []
    doubted: list[Name] = []  # unticked among those that the model is confident of
    just_skipped: bool = False
    who: str = ""  # how the names of its own actions begin


class Doubt(NamedTuple):
    kind: str
    detail: str
    other: str = ""  # its copy in another class
    fits: str | None = None  # the class that it looks like


class Done(NamedTuple):
    """An action, by its last step."""

    action: str
    deed: str
    source: str
    target: str
    steps: int

    @classmethod
    def of(cls, steps: list[Step]) -> "Done":
        last, alike = steps[-1], [step for step in steps if step.deed == steps[-1].deed]
        one_home = len({home_of(step.target) for step in alike}) == 1
        return cls(last.action, last.deed, decoded(last.source), decoded(last.target) * one_home, len(alike))


class Scene:
    """All that the templates read, as it is at one moment."""

    def __init__(self, learner: Learner, out: Path, sight: Sight) -> None:
        self.store, self.out, self.sight, self.skipped = learner.store, out, sight, set(sight.skipped)
        self.listing, self.lesson, self.ranked = learner.store.listing, learner.lesson, learner.ranked
        self.seen, self.unseen, self.pile = learner.seen.copy(), len(learner.unseen), self.listing.photos[PILE]
        self.learning = self.lesson.labelled != self.listing.labelled
        self.metadata = self.lesson.bundle.metadata if self.lesson.bundle else None

    def changed_regions(self) -> Iterator[tuple[Region, str, str]]:
        """Each with its tag and its HTML."""
        for region, shown in self.sight.tags.items():
            # A question stays as it was put, whatever is learnt meanwhile, or the answer would be to another one.
            asking = region == "work" and self.sight.view in ("label", "confirm")
            if asking and self._question_tag(self.sight.held) == shown:
                continue
            html = render(f"{self.sight.view}.html" if region == "work" else "regions.html", region=region, scene=self)
            if (tag := self._question_tag(self.asked) if asking and self.asked else _hash(html)) != shown:
                yield region, tag, html

    def _question_tag(self, paths: list[str]) -> str:
        passed = self.skipped if self.sight.view == "label" else set(self.sight.doubted)
        facts = [(path, self.pile.get(path), path in passed, bool(self.guess(path))) for path in paths]
        return _hash(ascii([self.sight.view, self.listing.classes, facts]))

    @cached_property
    def asked(self) -> list[str]:
        """The photos that the view puts to a person. In the pile, the second is only fetched ahead."""
        if self.sight.view == "label":
            return _first(2, self._waiting(chain(self.sight.held, self.ranked, self._by_chance())))
        if self.sight.view == "confirm":
            return max(self.sure.values(), key=len, default=[])[:SCREENFUL]
        if self.sight.view == "check":
            return _first(SCREENFUL, (path for path in chain(self.sight.held, self.doubts) if path in self.doubts))
        return []

    def _by_chance(self) -> Iterator[str]:
        """With no model, this soon meets every class, where an order by name might stay within the first."""
        yield from sorted(self.pile, key=hash)

    def _waiting(self, paths: Iterable[str]) -> Iterator[str]:
        return (path for path in paths if path in self.pile and path not in self.skipped and path not in self.faults)

    def guess(self, path: str) -> Guess | None:
        """With its classes spelt as their folders are."""
        guess = self.ranked.get(path)
        folders = [folder for folder in map(self.listing.folder_for, guess.likeliest) if folder] if guess else []
        return guess._replace(likeliest=folders) if guess and len(folders) == len(guess.likeliest) else None

    def keyed_classes(self, guess: Guess | None) -> list[str]:
        """A few classes keep their keys. Of many, the likeliest get one."""
        classes = self.listing.classes
        return guess.likeliest if guess and len(classes) > LIKELIEST else classes[:LIKELIEST]

    @cached_property
    def sure(self) -> dict[str, list[str]]:
        """By class, the waiting photos that the model is confident of."""
        found: dict[str, list[str]] = {}
        doubted = set(self.sight.doubted)
        for path, guess in self.ranked.items():
            if guess.verdict == Verdict.CONFIDENT and path in self.pile and path not in doubted:
                found.setdefault(guess.likeliest[0], []).append(path)
        return {label: paths for label, paths in found.items() if self.guess(paths[0])}

    @cached_property
    def faults(self) -> dict[str, str]:
        found = self.listing.found
        return {path: seen.fault for path, seen in self.seen.items() if seen.fault and found.get(path) == seen.stamp}

    @cached_property
    def audit(self) -> Audit | None:
        """Less what a person has looked at and kept."""
        audit, approved = self.lesson.audit, self.store.approved()
        return audit and replace(audit, findings=[f for f in audit.findings if path_of(f.file) not in approved])

    @cached_property
    def doubts(self) -> dict[str, Doubt]:
        """The worst first. Copies within a class count once and do no harm, so they are not among them."""
        doubts, labelled = dict[str, Doubt](), self.listing.labelled
        for finding in self.audit.findings if self.audit else ():
            path, other = path_of(finding.file), path_of(finding.other) if finding.other else ""
            clashes = other in labelled and home_of(other) != home_of(path)
            if path in labelled and finding.kind in ("label", "outlier"):
                doubts[path] = Doubt(finding.kind, finding.detail, fits=self.listing.folder_for(finding.fits))
            elif path in labelled and finding.kind == "copy" and clashes:
                doubts[path] = Doubt("copy", "", other)
        return doubts | {path: Doubt("unreadable", fault) for path, fault in self.faults.items()}

    def newest(self, home: str, count: int) -> list[str]:
        photos = self.listing.photos[home]
        return heapq.nlargest(count, photos, key=photos.__getitem__)

    def address(self, path: str, large: bool = False) -> str:
        stamp = self.listing.found[path]
        assert isinstance(stamp, Stamp)
        return f"page/teach/photo?path={encoded(encoded(path))}&at={stamp.changed}" + "&large=1" * large

    @cached_property
    def subjects(self) -> dict[str | None, int]:
        counts = zip(self.metadata.classes, self.metadata.held_out.subjects, strict=True) if self.metadata else ()
        return {self.listing.folder_for(label): count for label, count in counts}

    @property
    def unmeasured(self) -> list[str]:
        return [self.metadata.classes[k] for k in self.metadata.calibration.unmeasured] if self.metadata else []

    @cached_property
    def confused(self) -> list[tuple[int, str, str, int]]:
        """The commonest mistakes: how often, the class, what it was taken for, and of how many photos."""
        if not self.metadata:
            return []
        classes, confusion = self.metadata.classes, self.metadata.held_out.confusion
        cells = ((n, k, j) for k, row in enumerate(confusion) for j, n in enumerate(row) if n and k != j)
        return [(n, classes[k], classes[j], sum(confusion[k])) for n, k, j in heapq.nlargest(3, cells)]

    @cached_property
    def history(self) -> list[Done]:
        return [Done.of(steps) for steps in islice(reversed(self.store.journal.actions.values()), self.sight.count)]

    @cached_property
    def last(self) -> Done | None:
        """Its own latest action, so that two people do not undo each other's. Without one, anyone's."""
        actions = self.store.journal.stack
        own = (steps for action, steps in reversed(actions.items()) if action.startswith(self.sight.who))
        return next(map(Done.of, chain(own, reversed(actions.values()))), None)

    @cached_property
    def saves(self) -> list[int]:
        return saved_numbers(self.out)

    def is_saved_as(self, number: int) -> bool:
        now = self.metadata.origin.data.fingerprint if self.metadata else None
        return now == fingerprint_of(self.out / str(number))


def _first(count: int, paths: Iterable[str]) -> list[str]:
    found: dict[str, None] = {}
    for path in paths:
        found[path] = None
        if len(found) == count:
            break
    return list(found)


def _hash(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()
