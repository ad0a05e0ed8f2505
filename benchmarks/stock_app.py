"""The peer: a classifier demo as it is usually written, on our weights with one view."""

import os

import gradio as gr
import torch
from PIL import Image
from torchvision import transforms

from model.bundle.storage import load_bundle


def main() -> None:
    bundle = load_bundle(os.environ.get("HOWSURE_MODEL"))
    side = bundle.metadata.preprocessing.size
    prepare = transforms.Compose([transforms.Resize((side, side)), transforms.ToTensor()])

    @torch.no_grad()
    def classify(image: Image.Image) -> dict[str, float]:
        probabilities = bundle.network(prepare(image)[None]).softmax(-1)[0].tolist()
        return dict(zip(bundle.metadata.classes, probabilities, strict=True))

    demo = gr.Interface(classify, gr.Image(type="pil"), gr.Label(num_top_classes=5), live=True, analytics_enabled=False)
    demo.launch(quiet=True)


if __name__ == "__main__":
    main()
