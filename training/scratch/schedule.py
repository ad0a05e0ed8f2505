"""What a recipe asks of one step of its run."""

from dataclasses import dataclass

from training.recipe import Augmentation, Recipe


@dataclass(frozen=True)
class StepSettings:
    augmentation: Augmentation
    small: bool
    gamma: float
    smoothing: float
    unrelated: float  # images to add to the batch, as a share of it
    unlabelled: bool  # whether those have no label at all, in place of a uniform one


def settings_at(step: int, main: int, total: int, recipe: Recipe, has_unrelated: bool) -> StepSettings:
    """Work out the augmentation, the loss and the share of unrelated images for a step.

    The polish starts its own tables from their beginning. Where it has none, it goes on as the main part ended.
    """
    polish = recipe.polish
    polishing = step >= main
    through_main = min(step, main - 1) / main
    progress = (step - main) / (total - main) if polishing else through_main
    augmentation, augmentation_progress = recipe.augmentation, through_main
    if polishing and polish.augmentation:
        augmentation, augmentation_progress = polish.augmentation, progress
    loss, loss_progress = (polish.loss, progress) if polishing and polish.loss else (recipe.loss, through_main)
    if not augmentation.enabled:
        augmentation = Augmentation(flip=False, shift=0)
    unrelated = polish.unrelated if polishing else recipe.unrelated.share
    if not has_unrelated or progress < recipe.unrelated.start:
        unrelated = 0
    return StepSettings(
        augmentation=augmentation,
        small=augmentation_progress < augmentation.small_until,
        gamma=loss.gamma,
        smoothing=loss.smoothing if loss_progress < loss.smoothing_until else 0,
        unrelated=unrelated,
        unlabelled=polishing and unrelated > 0,
    )
