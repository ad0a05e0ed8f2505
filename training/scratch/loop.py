"""The training loop."""

import time
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from model.bundle.schema import Epoch
from model.device import computing_in, training_dtype
from model.errors import UserError
from model.networks.architecture import build_convnet
from model.networks.convnet import ConvNet
from model.networks.se_resnet import SEResNet
from model.networks.test_time_augmentation import as_images
from model.scorer import Runner
from training.distributed import Process
from training.progress import Progress
from training.scratch.batches import Batches
from training.scratch.checkpoint import RunState, restore, save_checkpoint
from training.scratch.focal_loss import focal_loss
from training.scratch.optimizers import build_optimizers, learning_rate_factor
from training.scratch.relatedness_loss import relatedness_loss
from training.scratch.training_data import Labelled, TrainingData

WHITENING_PIXELS = 2_000_000
DIVERGED_LOSS = 100  # guessing among a million classes costs 14


def fit_network(
    state: RunState, data: TrainingData, checkpoint: Path, process: Process, progress: Progress
) -> tuple[ConvNet, list[Epoch]]:
    """Train the epochs that `state` has not seen yet, with a checkpoint after each."""
    recipe = state.recipe
    curve = list(state.curve)
    device = process.device
    torch.manual_seed(recipe.seed)
    network = build_convnet(recipe.network, len(data.classes), recipe.image_size)
    if isinstance(network, SEResNet):
        network.stem.fit(as_images(data.train.pixels[: WHITENING_PIXELS // recipe.image_size**2]))
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizers = build_optimizers(network, recipe.optimizer)
    batches = Batches(data, recipe, process)

    def parts_after(epochs: int) -> dict[str, nn.Module]:
        """List the modules that a checkpoint holds after this many epochs."""
        return {"network": network} | ({"hard": batches.hard} if batches.focus(epochs - 1) else {})

    if curve:
        restore(checkpoint, parts_after(len(curve)), optimizers)
    forward = process.synchronised(network)
    dtype = training_dtype(device)

    with progress.task("Training", batches.total, len(curve) * batches.per_epoch) as advance:
        for epoch in range(len(curve), recipe.epochs):
            started = time.perf_counter()
            total_loss = torch.zeros((), device=device)
            for batch in batches.epoch(epoch):
                with computing_in(dtype, device):
                    logits = forward(batch.images)
                loss = focal_loss(logits, batch.targets, batch.settings.gamma)
                if batch.settings.unlabelled:
                    loss = loss + relatedness_loss(logits, batch.targets)
                loss.backward()
                batches.observe(batch, logits)
                factor = learning_rate_factor(batch.step, batches.main, batches.total, recipe)
                for optimizer in optimizers:
                    for group in optimizer.param_groups:
                        group["lr"] = optimizer.defaults["lr"] * factor
                    optimizer.step()
                    optimizer.zero_grad()
                total_loss += loss.detach()
                advance(1)
            train_loss = total_loss.item() / batches.per_epoch
            speed = len(data.train) / (time.perf_counter() - started)
            held_out_loss, accuracy = _validate(network, data.held_out, device)
            if not train_loss + held_out_loss < DIVERGED_LOSS:  # or is not a number
                checkpoint.unlink(missing_ok=True)  # it would block the corrected recipe
                raise UserError(
                    f"training diverged in epoch {epoch + 1}, with a loss of {train_loss + held_out_loss:.3g}; "
                    "lower optimizer.rate or optimizer.muon_rate"
                )
            row = Epoch(
                number=epoch + 1,
                train_loss=round(train_loss, 5),
                held_out_loss=round(held_out_loss, 5),
                held_out_accuracy=round(accuracy, 5),
                seconds=round(time.perf_counter() - started, 2),
                images_per_second=round(speed, 1),
            )
            curve.append(row)
            if process.is_main:
                reached = state.model_copy(update={"curve": curve})
                save_checkpoint(checkpoint, reached, parts_after(epoch + 1), optimizers)
            progress.epoch(row)
    return network.eval(), curve


def _validate(network: ConvNet, held_out: Labelled, device: torch.device) -> tuple[float, float]:
    """Measure the cross-entropy and the accuracy on the held-out images."""
    runner = Runner(network, 1, device, training_dtype(device))
    logits = torch.cat(runner.in_passes(lambda x: runner.network.head(runner.features(x)).cpu(), held_out.pixels))
    accuracy = (logits.argmax(-1) == held_out.labels).float().mean().item()
    return functional.cross_entropy(logits, held_out.labels).item(), accuracy
