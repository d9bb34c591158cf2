"""Image classifiers, segmenters and detectors."""

from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
import transformers

from zoo.cache import DEFAULT_CASE, Cases
from zoo.recipes.exporting import export
from zoo.recipes.samples import photographs

BATCH = {0: "batch"}
BATCH_AND_SIZE = {0: "batch", 2: "height", 3: "width"}


def resnet50(target: Path, exporter: str) -> Cases:
    return _classifier(target, exporter, timm.create_model("resnet50.a1_in1k", pretrained=True))


def vit(target: Path, exporter: str) -> Cases:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return _classifier(target, exporter, model, call=lambda model, image: model(image).logits)


def random_classifier(target: Path, exporter: str, architecture: str) -> Cases:
    size = 299 if architecture == "inception_v3" else 224
    # These two otherwise draw their weights slowly, and warn about it.
    options = {"init_weights": False} if architecture in ("googlenet", "inception_v3") else {}
    return _classifier(target, exporter, _random_model(architecture, size, **options), size)


def random_timm_classifier(target: Path, exporter: str, architecture: str) -> Cases:
    torch.manual_seed(0)
    model = timm.create_model(architecture)
    size = model.default_cfg["input_size"][1]
    _enliven(model, size)
    return _classifier(target, exporter, model, size)


def ssdlite(target: Path, exporter: str) -> Cases:
    """The scores and offsets of every anchor, which is how such detectors are deployed."""
    torch.manual_seed(0)
    model = torchvision.models.get_model("ssdlite320_mobilenet_v3_large", weights_backbone=None)
    _enliven(model.backbone, 320)

    def scores_and_offsets(model: Any, image: torch.Tensor) -> torch.Tensor:
        return torch.cat([*model.head([*model.backbone(image).values()]).values()], -1)

    return _classifier(target, exporter, model, 320, call=scores_and_offsets)


def random_segmenter(target: Path, exporter: str, architecture: str) -> Cases:
    cases = {
        DEFAULT_CASE: {"image": photographs(1)},
        "batch2-161x203": {"image": photographs(2, 161, 203)},
    }
    export(
        target,
        exporter,
        _random_model(architecture, 224, weights_backbone=None),
        cases["batch2-161x203"],
        inputs={"image": BATCH_AND_SIZE},
        outputs={"scores": BATCH_AND_SIZE},
        call=lambda model, image: model(image)["out"],
    )
    return cases


def detr(target: Path) -> Cases:
    model = transformers.DetrForObjectDetection.from_pretrained(
        "facebook/detr-resnet-50", use_pretrained_backbone=False
    )
    cases = {
        DEFAULT_CASE: {"image": photographs(1, 427, 640)},
        "batch2-250x333": {"image": photographs(2, 250, 333)},
    }
    export(
        target,
        "torchscript",
        model,
        cases["batch2-250x333"],
        inputs={"image": BATCH_AND_SIZE},
        outputs={"logits": BATCH, "boxes": BATCH},
        call=lambda model, image: model(image).to_tuple()[:2],
    )
    return cases


def faster_rcnn(target: Path) -> Cases:
    torch.manual_seed(0)
    model = torchvision.models.get_model(
        "fasterrcnn_mobilenet_v3_large_320_fpn",
        weights_backbone=None,
        num_classes=4,
        box_detections_per_img=500,
    )
    _enliven(model.backbone, 320)
    # Spreads the scores out, so that the threshold matters and rounding cannot reorder boxes.
    torch.nn.init.normal_(model.roi_heads.box_predictor.cls_score.weight, std=0.2)
    cases = {
        DEFAULT_CASE: {"image": photographs(1, 320, 480)[0]},
        "300x300": {"image": photographs(2, 300, 300)[1]},
    }
    export(
        target,
        "torchscript",
        model,
        cases[DEFAULT_CASE],
        inputs={"image": {1: "height", 2: "width"}},
        outputs={name: {0: "detections"} for name in ("boxes", "labels", "scores")},
        call=lambda model, image: tuple(model([image])[0].values()),
    )
    return cases


def _classifier(
    target: Path, exporter: str, model: torch.nn.Module, size: int = 224, **options: Any
) -> Cases:
    cases = {
        DEFAULT_CASE: {"image": photographs(1, size, size)},
        "batch3": {"image": photographs(4, size, size)[1:]},
    }
    inputs, outputs = {"image": BATCH}, {"logits": BATCH}
    export(target, exporter, model, cases["batch3"], inputs=inputs, outputs=outputs, **options)
    return cases


def _random_model(architecture: str, size: int, **options: Any) -> torch.nn.Module:
    torch.manual_seed(0)
    model: torch.nn.Module = torchvision.models.get_model(architecture, weights=None, **options)
    _enliven(model, size)
    return model


@torch.no_grad()
def _enliven(model: torch.nn.Module, size: int) -> None:
    """Makes every layer of an untrained model matter to its output.

    Fresh models hold zeros and ones that would hide a dropped bias or a dead branch, and their
    signal fades with depth unless the batch norms know real statistics.
    """
    for parameter in model.parameters():
        if parameter.min() == parameter.max():
            parameter.add_(0.1 * torch.randn_like(parameter))
    model.eval()
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            # Centred activations make a deep random network chaotic: it would amplify rounding.
            module.bias += 1
            module.momentum = 1
            module.train()
    model(torch.from_numpy(photographs(4, size, size)))
    model.eval()
