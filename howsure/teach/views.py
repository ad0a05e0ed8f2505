"""The regions of the Teach tab, each as HTML. The browser says what it shows, and is sent those that have changed."""

import hashlib
import heapq
import shlex
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, Field

from howsure.reports.markup import environment
from howsure.teach import questions
from howsure.teach.folder.journal import Step, decoded, encoded
from howsure.teach.folder.layout import path_of
from howsure.teach.folder.listing import PILE, home_of, is_model_chosen
from howsure.teach.folder.store import REMOVED
from howsure.teach.learner import Learner
from howsure.teach.pile import Suggestion
from howsure.teach.saves import Saves
from howsure.web import rendering
from model.bundle.schema import MIN_SUBJECTS
from training.data.audit import Audit
from training.inspection.train_memory import MIN_GOOD_PHOTOS
from training.recipe import InspectionRecipe
from training.training_summary import TRUSTED_SUBJECTS, next_step

HERE = Path(__file__).parent
TEMPLATES = environment(HERE / "templates", HERE / "scripts", *rendering.FOLDERS)
TEMPLATES.filters |= {"encoded": encoded, "home": home_of, "for_shell": lambda path: shlex.quote(str(path))}
TEMPLATES.globals |= {
    "PILE": PILE,
    "REMOVED": REMOVED,
    "MIN_SUBJECTS": MIN_SUBJECTS,
    "MIN_GOOD_PHOTOS": MIN_GOOD_PHOTOS,
    "TRUSTED_SUBJECTS": TRUSTED_SUBJECTS,
    "next_step": next_step,
}
NUMBER_KEYS = 9
Name = Annotated[str, AfterValidator(decoded)]
Region = Literal["steps", "work", "glance", "standing", "last", "choices", "known", "model"]


def render(template: str, /, **values: object) -> str:
    return TEMPLATES.get_template(template).render(values)


class TabState(BaseModel):
    """What one browser tab shows and remembers."""

    tags: dict[Region, str]  # a hash of each region that it wants kept up to date, as that was last sent
    view: Literal["", "classes", "class", "label", "confirm", "check", "history"] = ""  # empty on arrival
    opened: Name = ""  # the class, in that view
    count: int = Field(default=60, ge=1)  # of that class's photos, or of the actions in History
    held: list[Name] = []  # the photos that the person is judging
    skipped: list[Name] = []
    unticked: list[Name] = []  # in Confirm
    just_skipped: bool = False
    keys: list[Name] = []  # the class on each number key
    corrections: list[str] = []  # actions that it shows as done, and must hear of if they are undone
    who: str = ""  # how the names of its own actions begin


class Doubt(NamedTuple):
    kind: str
    detail: str
    other: str = ""  # its copy in another class
    fits: str | None = None  # the class that it looks like


class ActionSummary(NamedTuple):
    """An action, as History shows it."""

    action: str
    kind: str
    source: str
    target: str  # empty where its photos went to several classes
    photos: int

    @classmethod
    def of(cls, steps: list[Step]) -> "ActionSummary":
        last = steps[-1]
        if last.kind == "drop" and len(steps) > 1:
            return cls(last.action, "merge", last.source, steps[0].target, len(steps) - 1)
        moves = [step for step in steps if step.kind != "make"] or steps
        kind = "add" if any(step.kind == "add" for step in steps) else last.kind
        one_home = len({home_of(step.target) for step in moves}) == 1
        return cls(last.action, kind, last.source, last.target if one_home else "", len(moves))


class Snapshot:
    """All that the templates read, as it is at one moment for one browser tab."""

    def __init__(self, learner: Learner, saves: Saves, tab: TabState, claimed: Collection[str] = ()) -> None:
        """Prepare one person's views. `claimed` are the photos that other people have on screen."""
        self.store = learner.store
        self.saves = saves
        self.tab = tab
        self.claimed = claimed
        self.listing = learner.store.listing
        self.fitted = learner.fitted
        self.ranking = learner.ranking
        self.examined = learner.examiner.examined.copy()
        self.queued = len(learner.examiner.queue)
        self.no_model = learner.engine.no_model
        self.inspects = isinstance(learner.recipe, InspectionRecipe)
        self.normal = learner.normal_class(self.listing) if self.inspects else None
        self.pile = self.listing.photos[PILE]
        self.skipped = set(tab.skipped)
        self.learning = self.fitted.learnt != self.listing.to_learn
        self.metadata = self.fitted.bundle.metadata if self.fitted.bundle else None
        self.view = tab.view or ("label" if self.pile and not self.listing.classes else "classes")
        # A question is never taken away from the person who is judging it, even if its photos have gone.
        is_orphaned = bool(tab.tags.get("work")) and not all(path in self.pile for path in tab.held)
        self._keeps_question = self.view in ("label", "confirm") and ("work" not in tab.tags or is_orphaned)

    def changed_regions(self) -> Iterator[tuple[Region, str, str]]:
        """Yield the name, the hash and the HTML of each region that the browser does not have as it is now."""
        for region, shown in self.tab.tags.items():
            if region != "work" or not self._keeps_question:
                html = render(f"{self.view}.html" if region == "work" else "regions.html", region=region, page=self)
                if (tag := hashlib.blake2b(html.encode(errors="replace"), digest_size=8).hexdigest()) != shown:
                    yield region, tag, html

    @property
    def on_screen(self) -> list[str]:
        """List the waiting photos that the person will be judging once the browser has this."""
        if self._keeps_question:
            return self.tab.held
        return [self.question.photo, *self.question.offered] if self.question else []

    @cached_property
    def question(self) -> questions.Question | None:
        ranking, model_chosen = self.ranking, self.listing.model_chosen_count
        if self.view not in ("label", "confirm"):
            return None
        if held := [path for path in self.tab.held if path in self.pile]:
            if len(held) > 1 or self.view == "confirm":
                return questions.Question(held[0], held[1:])
            return questions.question_about(held[0], ranking, self._is_free)
        if self.view == "label":
            return questions.question_to_label(ranking, model_chosen, self._is_free, self._shuffled_pile())
        found = questions.question_to_confirm(ranking, model_chosen, self._is_free, set(self.tab.unticked))
        return found if found and (found.photo or self.suggestion(found.offered[0])) else None

    def _is_free(self, path: str) -> bool:
        return path in self.pile and not (path in self.skipped or path in self.claimed or path in self.faults)

    def _shuffled_pile(self) -> Iterator[str]:
        yield from sorted(self.pile, key=hash)  # a generator, so that it is sorted only if it is needed

    @property
    def confirmable(self) -> int:
        return sum(path in self.pile for path in questions.confident_photos(self.ranking, set(self.tab.unticked)))

    def suggestion(self, path: str) -> Suggestion | None:
        """Return the model's answer for a waiting photo, with the classes spelt as their folders are."""
        if not (found := self.ranking.suggestions.get(path)):
            return None
        folders = [folder for folder in map(self.listing.folder_for, found.likeliest) if folder]
        return found._replace(likeliest=folders) if len(folders) == len(found.likeliest) else None

    @cached_property
    def keys(self) -> list[str]:
        """Give the class on each number key. A class keeps its key, and a new class takes the first that is free."""
        kept = [name if name in self.listing.classes else "" for name in self.tab.keys]
        new = (name for name in self.listing.classes if name not in kept)
        return [name or next(new, "") for name in (kept + [""] * NUMBER_KEYS)[:NUMBER_KEYS]]

    @cached_property
    def faults(self) -> dict[str, str]:
        """Give the reason for each photo that cannot be read."""
        found = self.listing.found
        return {path: one.fault for path, one in self.examined.items() if one.fault and found.get(path) == one.stamp}

    @cached_property
    def _steps_by_path(self) -> dict[str, list[Step]]:
        return self.store.journal.steps_by_path()

    @cached_property
    def audit(self) -> Audit | None:
        """Return the audit without the findings that a person has looked at and dismissed."""
        if not (audit := self.fitted.audit):
            return None
        steps = ((finding, self._steps_by_path.get(path_of(finding.file), [])) for finding in audit.findings)
        return replace(audit, findings=[found for found, own in steps if all(step.kind != "approve" for step in own)])

    @cached_property
    def doubts(self) -> dict[str, Doubt]:
        """Give the photos for Check, the worst first. Copies within a class do no harm, so they are left out."""
        doubts, labelled = dict[str, Doubt](), self.listing.labelled
        for finding in self.audit.findings if self.audit else ():
            path = path_of(finding.file)
            other = path_of(finding.other) if finding.other else ""
            if path in labelled and finding.kind in ("label", "outlier"):
                doubts[path] = Doubt(finding.kind, finding.detail, fits=self.listing.folder_for(finding.fits))
            elif path in labelled and finding.kind == "copy" and other in labelled and home_of(other) != home_of(path):
                doubts[path] = Doubt("copy", "", other)
        return doubts | {path: Doubt("unreadable", fault) for path, fault in self.faults.items()}

    @property
    def doubts_on_show(self) -> list[str]:
        kept = (path for path in self.tab.held if path in self.doubts)
        return questions.first_distinct(questions.SCREENFUL, chain(kept, self.doubts))

    @cached_property
    def unmarked(self) -> list[str]:
        """List the photos that 0.5.0 took from the pile. It did not mark them, though the model chose them."""
        from_pile = (
            path
            for path, steps in self._steps_by_path.items()
            if any(step.kind == "move" and home_of(step.source) == PILE for step in steps)
        )
        return [path for path in from_pile if path in self.listing.labelled and not is_model_chosen(path)]

    def newest(self, home: str, count: int) -> list[str]:
        """List a class's photos with the latest to arrive first. Those put there on disk follow, by their dates."""
        photos = self.listing.photos[home]
        arrived = (path for path in reversed(self._steps_by_path) if path in photos)
        return questions.first_distinct(count, chain(arrived, heapq.nlargest(count, photos, key=photos.__getitem__)))

    def address(self, path: str, large: bool = False) -> str:
        address = f"page/teach/photo?path={encoded(encoded(path))}&at={self.listing.version_of(path)}"
        return f"{address}&large=1" if large else address

    @cached_property
    def subjects(self) -> dict[str | None, int]:
        """Count each class's subjects, unless the model chose some photos: its record leaves those out."""
        if not self.metadata or self.listing.model_chosen_count:
            return {}
        return dict(
            zip(map(self.listing.folder_for, self.metadata.classes), self.metadata.held_out.subjects, strict=True)
        )

    @cached_property
    def confused(self) -> list[tuple[int, str, str, int]]:
        """List the commonest mistakes: how often, the class, what it was taken for, and of how many photos."""
        if not self.metadata:
            return []
        classes, confusion = self.metadata.classes, self.metadata.held_out.confusion
        cells = ((n, k, j) for k, row in enumerate(confusion) for j, n in enumerate(row) if n and k != j)
        return [(n, classes[k], classes[j], sum(confusion[k])) for n, k, j in heapq.nlargest(3, cells)]

    @cached_property
    def history(self) -> list[tuple[ActionSummary, list[str]]]:
        """List the latest actions, each with the present paths of its photos."""
        latest = dict(islice(reversed(self.store.journal.actions.items()), self.tab.count))
        photos: dict[str, list[str]] = {action: [] for action in latest}
        for path, steps in self._steps_by_path.items():
            if self.listing.version_of(path) or path.startswith(REMOVED):
                for action in {step.action for step in steps} & latest.keys():
                    photos[action].append(path)
        return [(ActionSummary.of(steps), photos[action]) for action, steps in latest.items()]

    @cached_property
    def last(self) -> ActionSummary | None:
        """Return this person's own latest action. Another person's can be undone only under History."""
        actions = reversed(self.store.journal.undo_stack.items())
        return next((ActionSummary.of(steps) for name, steps in actions if name.startswith(f"{self.tab.who}-")), None)
