"""What to ask a person next about the pile, so that no two people are asked about one photo."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from howsure.teach.pile import Ranking
from model.prediction import Verdict

LOOK_ALIKES, SCREENFUL = 12, 18
CLAIM_SECONDS = 10  # an open page renews its claim every second


class Question(NamedTuple):
    """One photo to label with its look-alikes beside it or, with no `photo`, a screenful to confirm as one class."""

    photo: str
    offered: list[str]  # the photos that can be ticked
    upcoming: str = ""  # the photo that will probably be next, for the browser to fetch ahead


class Claims:
    """The photos that each person has on screen."""

    def __init__(self) -> None:
        self.lock = threading.Lock()  # to be held from reading the others' claims to renewing one's own
        self._claims: dict[str, tuple[float, Sequence[str]]] = {}

    def of_others(self, who: str) -> set[str]:
        self._claims = {name: claim for name, claim in self._claims.items() if claim[0] > time.monotonic()}
        return {path for name, (_, paths) in self._claims.items() if name != who for path in paths}

    def renew(self, who: str, paths: Sequence[str]) -> None:
        self._claims[who] = time.monotonic() + CLAIM_SECONDS, paths


def question_to_label(
    ranking: Ranking, model_chosen: int, is_free: Callable[[str], bool], unranked: Iterable[str] = ()
) -> Question | None:
    """Ask about a random photo if one is due, and otherwise about the closest call."""
    in_order = chain(ranking.due(model_chosen), ranking.others, ranking.random, unranked)
    if photos := first_distinct(2, filter(is_free, in_order)):
        return question_about(photos[0], ranking, is_free)._replace(upcoming=photos[-1])
    return None


def question_about(photo: str, ranking: Ranking, is_free: Callable[[str], bool]) -> Question:
    return Question(photo, list(islice(filter(is_free, ranking.look_alikes(photo)), LOOK_ALIKES)))


def question_to_confirm(
    ranking: Ranking, model_chosen: int, is_free: Callable[[str], bool], unticked: Collection[str]
) -> Question | None:
    """Ask about a random photo if one is due, and otherwise about the class that has most confident answers."""
    if due := first_distinct(2, filter(is_free, ranking.due(model_chosen))):
        return Question(due[0], [], due[-1])
    by_class = defaultdict(list)
    for path in filter(is_free, confident_photos(ranking, unticked)):
        by_class[ranking.suggestions[path].likeliest[0]].append(path)
    return Question("", max(by_class.values(), key=len)[:SCREENFUL]) if by_class else None


def confident_photos(ranking: Ranking, unticked: Collection[str]) -> Iterator[str]:
    for path in ranking.others if ranking.suggestions else ():
        if ranking.suggestions[path].verdict == Verdict.CONFIDENT and path not in unticked:
            yield path


def first_distinct(count: int, paths: Iterable[str]) -> list[str]:
    found: dict[str, None] = {}
    for path in paths:
        found[path] = None
        if len(found) == count:
            break
    return list(found)
