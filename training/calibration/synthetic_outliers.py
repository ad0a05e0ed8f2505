"""Images that show no class, made from nothing or from training images."""

import torch
from torch import Tensor
from torch.nn import functional


def synthetic_outliers(images: Tensor) -> Tensor:
    """One made-up image for each of (N, 3, S, S), each by its own draws. Half keep real textures, which is harder."""
    makers = (_jigsaw, _collage, _jigsaw, _inverted, _clouds, _shapes, _clouds, _print)
    made = []
    for number, choice in enumerate(torch.randint(len(makers), (len(images),)).tolist()):
        sources = 4 if makers[choice] is _collage else 1
        made.append(makers[choice](images[torch.arange(number, number + sources) % len(images)]))
    return torch.cat(made).clamp(0, 1)


def abstract_pictures(count: int, side: int) -> Tensor:
    """(count, side, side, 3) bytes that owe nothing to any photo, and are the same in every run."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        made = torch.cat([_shapes(torch.zeros(1, 3, side, side)) for _ in range(count)])
    return (255 * made).byte().permute(0, 2, 3, 1)


def _between(low: int, high: int) -> int:
    return int(torch.randint(low, high + 1, ()))


def _colours(images: Tensor) -> Tensor:
    """A third are pure greys, with black and white among them."""
    colours = torch.rand(len(images), 3, 1, 1) * 1.4 - 0.2
    return torch.where(torch.rand(len(images), 1, 1, 1) < 1 / 3, colours[:, :1], colours).clamp(0, 1)


def _field(images: Tensor, channels: int, cells: int) -> Tensor:
    """Smooth noise with about `cells` bumps across."""
    return functional.interpolate(torch.randn(len(images), channels, cells, cells), images.shape[-1], mode="bicubic")


def _jigsaw(images: Tensor) -> Tensor:
    side = images.shape[-1]
    piece = side // _between(3, 6)
    whole = side // piece * piece
    pieces = functional.unfold(images, piece, stride=piece)
    shuffled = functional.fold(pieces[..., torch.randperm(pieces.shape[-1])], whole, piece, stride=piece)
    return functional.interpolate(shuffled, side, mode="bilinear")


def _collage(images: Tensor) -> Tensor:
    """Four images, each turned its own way, that fade into each other."""
    weights = (_field(images, 1, _between(3, 6)) * 4).softmax(0)
    layers = torch.stack([image.rot90(_between(1, 3), (1, 2)) for image in images])
    return (layers * weights).sum(0, keepdim=True)


def _inverted(images: Tensor) -> Tensor:
    return 1 - images.rot90(_between(1, 3), (2, 3))


def _clouds(images: Tensor) -> Tensor:
    """From a flat colour through gradients to static."""
    strength = (torch.rand(len(images), 1, 1, 1) * 0.6 - 0.15).clamp_min(0)
    return _colours(images) + strength * _field(images, 3, 2 ** _between(1, 5))


def _shapes(images: Tensor) -> Tensor:
    canvas = _colours(images).expand_as(images)
    for _ in range(_between(1, 4)):
        canvas = canvas.lerp(_colours(images), (_field(images, 1, _between(2, 6)) * 12 - 5).sigmoid())
    return canvas


def _print(images: Tensor) -> Tensor:
    """Broken lines on a plain ground, as a page or a screenshot is at this size."""
    count, side = len(images), images.shape[-1]
    lines = torch.rand(count, 1, side, 1) < 0.4
    ink = lines * (torch.arange(side) < torch.rand(count, 1, side, 1) * 1.5 * side) * torch.rand(count, 1, side, side)
    return _colours(images).lerp(_colours(images), ink * torch.rand(count, 1, 1, 1))
