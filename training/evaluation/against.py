"""Comparing two models on the images that neither has seen."""

import torch

from model.bundle.storage import Bundle
from model.errors import UserError
from model.prediction import judge
from model.uncertainty import Estimate
from training.calibration.accuracy import correct_answers
from training.calibration.out_of_sample import OutOfSample, share_of
from training.evaluation.intervals import paired_difference
from training.evaluation.model_inputs import manifest_for
from training.evaluation.seen_images import new_to
from training.evaluation.summary import Comparison
from training.fit_result import Scored
from training.overrides import Overrides
from training.progress import Progress
from training.recipe import data_settings_of
from training.scoring import score_with


def compare_with(
    other: Bundle,
    other_name: str,
    bundle: Bundle,
    scored: Scored,
    source: str,
    settings: Overrides,
    device: torch.device,
    progress: Progress,
) -> Comparison:
    """Compare `bundle` with `other`, on those `scored` images that are new to the other too and of a class it knows."""
    data = data_settings_of(other.metadata, settings)
    found = manifest_for(other.metadata, source, None, data, Progress(), to_evaluate=True)
    splits = list({row.split for row in scored.rows})
    their_rows = {row.file.name: row for row in new_to(other, found, splits).rows}
    scored = scored.only(row for row in scored.rows if row.file.name in their_rows)
    if not scored.rows:
        raise UserError(f"{source} has no image that is new to both models and of a class that both know")
    their_scored = score_with(other, [their_rows[row.file.name] for row in scored.rows], device, progress)
    ours = scored.out_of_sample(bundle.metadata.classes)
    theirs = their_scored.out_of_sample(other.metadata.classes)._replace(subjects=ours.subjects)
    our_correct = correct_answers(ours, bundle.metadata.calibration)
    their_correct = correct_answers(theirs, other.metadata.calibration)
    gains = (our_correct.double() - their_correct.double()).numpy()
    return Comparison(
        model=other_name,
        may_have_seen=not other.seen.knows_training_images,
        images=len(gains),
        subjects=len(ours.subjects.unique()),
        top1=share_of(our_correct, ours.subjects),
        their_top1=share_of(their_correct, ours.subjects),
        difference=paired_difference([gains], [ours.subjects.numpy()], same_images=True),
        confident=_confident_share(bundle, ours),
        their_confident=_confident_share(other, theirs),
    )


def _confident_share(bundle: Bundle, sample: OutOfSample) -> Estimate:
    return share_of(judge(sample.scores, bundle.metadata.calibration).is_confident, sample.subjects)
