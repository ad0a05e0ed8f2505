"""Training a study's runs, scoring them, and comparing its pairs."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from model.atomic import write_atomically
from model.bundle.storage import METADATA_FILE, load_bundle
from model.errors import UserError
from model.record import Record
from model.uncertainty import Estimate
from training.calibration.accuracy import correct_answers
from training.calibration.held_out import Flags, Integers
from training.data.labels.names import match_key
from training.data.splits import split
from training.data.training_set import list_classes, load_training_set
from training.distributed import Process
from training.evaluation.evaluate import SUMMARY_FILE, evaluate, write_summary
from training.evaluation.intervals import paired_difference
from training.evaluation.summary import Summary
from training.progress import Progress
from training.recipe import Recipe
from training.studies.study import Study
from training.train import train


class RunResult(Record):
    variant: str
    seed: int
    folder: str
    fingerprint: str
    top1: Estimate
    macro_f1: float
    raw_ece: float
    ece: float
    watched_errors: int | None
    parameters: int
    training_seconds: float
    latency_ms: float


class PairResult(Record):
    name: str
    setting: str
    on: float
    off: float
    difference: Estimate  # the accuracy with the setting on, less that with it off


class StudyResult(Record):
    name: str
    seeds: list[int]
    images: int
    pairs: list[PairResult]
    runs: list[RunResult]


class Run(NamedTuple):
    variant: str
    folder: str
    recipe: Recipe


def run_study(study: Study, source: str, out: Path, device: torch.device, progress: Progress) -> StudyResult:
    """Train every run of a study, then score them and compare its pairs. Starting it again resumes it."""
    classes = {match_key(name): name for name in list_classes(source, study.variants["base"], Progress())[1]}
    if missing := [name for name in study.watch or () if match_key(name) not in classes]:
        raise UserError(f"study {study.name}: watch names '{missing[0]}', which is no class in {source}")
    watch = [classes[match_key(name)] for name in study.watch or ()]
    runs = _train_runs(study, source, out, device, progress)

    # Only now is a test image scored, so that none can sway a run.
    results = []
    correct: dict[str, list[Flags]] = {variant: [] for variant in study.variants}
    subjects: dict[int, Integers] = {}
    tested = set()
    for run in runs:
        bundle = load_bundle(out / run.folder)
        evaluation = evaluate(bundle, run.folder, source, device, progress)
        assert isinstance(evaluation.summary, Summary)
        write_summary(evaluation.summary, out / run.folder)
        sample = evaluation.scored.out_of_sample(bundle.metadata.classes)
        correct[run.variant].append(correct_answers(sample, bundle.metadata.calibration).numpy())
        subjects[run.recipe.seed] = sample.subjects.numpy()
        tested.add(tuple(row.number for row in evaluation.scored.rows))
        results.append(_run_result(run, bundle.metadata.origin.data.fingerprint, evaluation.summary, watch))
    pairs = [
        PairResult(
            name=pair.name,
            setting=pair.setting,
            on=np.concatenate(correct[pair.on]).mean(),
            off=np.concatenate(correct[pair.off]).mean(),
            difference=paired_difference(
                [on.astype(float) - off for on, off in zip(correct[pair.on], correct[pair.off], strict=True)],
                list(subjects.values()),
                same_images=len(tested) == 1,
            ),
        )
        for pair in study.pairs
    ]
    result = StudyResult(name=study.name, seeds=study.seeds, images=len(correct["base"][0]), pairs=pairs, runs=results)
    write_atomically(out / SUMMARY_FILE, result.model_dump_json(indent=1).encode())
    return result


def _train_runs(study: Study, source: str, out: Path, device: torch.device, progress: Progress) -> list[Run]:
    """Train the runs that `out` does not hold yet, after checking that those it holds used the same images."""
    finished = {
        file.parent.name: load_bundle(file.parent).metadata.origin for file in out.glob(f"seed*/{METADATA_FILE}")
    }
    # A finished run is known by its recipe, since another release may have given its folder another name.
    stored = {Recipe.model_validate(origin.recipe).model_dump_json(): folder for folder, origin in finished.items()}
    runs = [
        Run(variant, stored.get(recipe.model_dump_json(), folder), recipe)
        for variant in study.variants
        for folder, recipe in study.runs(variant).items()
    ]
    fingerprints: dict[int, str] = {}
    for _, folder, recipe in (run for run in runs if run.folder in finished):
        if recipe.seed not in fingerprints:
            splits = split(load_training_set(source, None, recipe, progress), recipe)
            fingerprints[recipe.seed] = splits.origin(recipe).fingerprint
        if finished[folder].data.fingerprint != fingerprints[recipe.seed]:
            raise UserError(f"{out} holds a study on other images; choose another --out")
    for number, (variant, folder, recipe) in enumerate(runs, 1):
        note = f"Run {number} of {len(runs)}: {variant}, seed {recipe.seed}"
        if folder in finished:
            progress.note(f"{note}, already trained")
        else:
            progress.note(note)
            train(recipe, source, out / folder, Process(device), progress, score_test=False)
    return runs


def _run_result(run: Run, fingerprint: str, summary: Summary, watch: list[str]) -> RunResult:
    """Pick a run's row of the report out of its summary."""
    watched = None
    if watch:
        a, b = map(summary.classes.index, watch)
        watched = summary.confusion[a][b] + summary.confusion[b][a]
    return RunResult(
        variant=run.variant,
        seed=run.recipe.seed,
        folder=run.folder,
        fingerprint=fingerprint,
        top1=summary.top1,
        macro_f1=summary.macro_f1.value,
        raw_ece=summary.raw.ece.value,
        ece=summary.calibrated.ece.value,
        watched_errors=watched,
        parameters=summary.parameters,
        training_seconds=summary.training_seconds,
        latency_ms=summary.timing.latency_ms,
    )
