"""From a trained network to a bundle: the familiarity score, the temperature and the cutoffs."""

import torch
from torch import Tensor

from model.bundle.schema import Bin, Calibration, HeldOut, Metadata, Origin
from model.bundle.storage import Bundle, round_as_stored
from model.device import fast_dtype
from model.networks.network import Network
from model.networks.ood_score import OODNetwork
from model.prediction import calibrated
from model.scorer import Scorer, Scores
from training.calibration.conformal import conformal_cutoff, set_cutoff
from training.calibration.temperature import fit_temperature
from training.data.splits import TrainingData
from training.evaluation.metrics import confusion_counts, reliability_bins
from training.progress import Progress
from training.recipe import Answers, Recipe
from training.scratch.ood_training import fit_ood_network


def finish(
    network: Network, recipe: Recipe, data: TrainingData, origin: Origin, device: torch.device, progress: Progress
) -> Bundle:
    torch.manual_seed(recipe.seed)
    round_as_stored(network)
    unfitted, dtype = OODNetwork(network.widths, len(data.classes)), fast_dtype(device)
    familiarity = fit_ood_network(Scorer(network, unfitted, 1, device, dtype), data, progress)
    scorer = Scorer(network, familiarity, recipe.answers.views, device, dtype)
    scores, labels = score_all(scorer, data.held_out.pixels, "Calibrating", progress), data.held_out.labels
    calibration = calibrate(scores, labels, recipe.answers)
    held_out = HeldOut(
        confusion=confusion_counts(labels.numpy(), scores.logits.argmax(-1).numpy(), len(data.classes)).tolist(),
        bins=_bins(scores.logits, labels, calibration.temperature),
        raw_bins=_bins(scores.logits, labels, 1),
    )
    metadata = Metadata(
        architecture=recipe.network,
        classes=data.classes,
        preprocessing=recipe.preprocessing,
        calibration=calibration,
        held_out=held_out,
        origin=origin,
    )
    return Bundle(metadata, network, familiarity)


def score_all(scorer: Scorer, pixels: Tensor, name: str, progress: Progress) -> Scores:
    parts = []
    with progress.task(name, len(pixels)) as advance:
        for batch in pixels.split(scorer.batch_size(pixels.shape[1])):
            parts.append(scorer.score(batch))
            advance(len(batch))
    return Scores.joined(parts)


def calibrate(scores: Scores, labels: Tensor, settings: Answers) -> Calibration:
    """Half of each class fits the temperature and the other half the sets, whose promise needs unused images."""
    by_class = labels.argsort(stable=True)
    first, second = by_class[0::2], by_class[1::2]
    temperature = fit_temperature(scores.logits[first], labels[first])
    sets = set_cutoff(calibrated(scores.logits[second], temperature), labels[second], settings.coverage)
    return Calibration(
        temperature=temperature,
        set_cutoff=sets.value,
        coverage=sets.coverage,
        familiarity_cutoff=conformal_cutoff(scores.familiarity, settings.familiar).value,
        confident_cutoff=conformal_cutoff(scores.familiarity, settings.clearly_familiar).value,
    )


def _bins(logits: Tensor, labels: Tensor, temperature: float) -> list[Bin]:
    confidence, answers = calibrated(logits, temperature).max(-1)
    return reliability_bins(confidence.numpy(), (answers == labels).numpy())
