"""Says what a photograph shows, with ResNet-50."""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

import onnxc

REPO = "microsoft/resnet-50"
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def export(path: Path) -> None:
    """The repository has PyTorch weights only."""
    import torch
    from transformers import AutoModelForImageClassification

    network = AutoModelForImageClassification.from_pretrained(REPO, return_dict=False)
    example = (torch.zeros(1, 3, 224, 224),)
    torch.onnx.export(network, example, path, input_names=["pixels"], dynamo=False)


def read_pixels(path: Path) -> np.ndarray:
    upright = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    middle = ImageOps.fit(upright, (256, 256)).crop((16, 16, 240, 240))
    return ((np.asarray(middle, np.float32) / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photograph", type=Path)
    parser.add_argument("--model", type=Path, default="resnet50.onnx", help="exported if absent")
    arguments = parser.parse_args()
    try:
        pixels = read_pixels(arguments.photograph)
    except OSError as error:
        parser.error(str(error))
    if not arguments.model.exists():
        export(arguments.model)

    logits = onnxc.compile(arguments.model)(pixels)[0]

    labels = json.loads(Path(hf_hub_download(REPO, "config.json")).read_bytes())["id2label"]
    weights = np.exp(logits - logits.max())
    for index in np.argsort(-logits)[:5]:
        print(f"{weights[index] / weights.sum():6.1%}  {labels[str(index)]}")


if __name__ == "__main__":
    main()
