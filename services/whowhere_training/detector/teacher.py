"""The whole of DETR (Carion et al., 2020), which boxes the people in frames that have no boxes."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from whowhere.geometry import Floats
from whowhere.images import Rgb
from whowhere.readings import SensorKind
from whowhere_services.detector.networks import preprocessing
from whowhere_services.detector.networks.architecture import BACKBONE_PREFIX, backbone_of, resnet50
from whowhere_services.runtime.models.onnx_graph import INPUT, Weights
from whowhere_training.datasets.labelled_images import LabelledImages
from whowhere_training.detector.layers import Run

_LAYERS, _HEADS, _PERSON = 6, 8, 1
_PIXELS = 640 * 480
_SURE, _POSSIBLE = 0.9, 0.3


class Teacher:
    def __init__(self, detr: Weights) -> None:
        self._backbone = backbone_of(detr)
        self._weights = {
            key.removeprefix("model."): torch.tensor(array)
            for key, array in detr.items()
            if BACKBONE_PREFIX not in key
        }

    def boxed(self, frame: LabelledImages) -> LabelledImages:
        """With DETR's boxes, if it has none."""
        if frame.boxes is not None:
            return frame
        rgb = frame.images[SensorKind.COLOR]
        height, width = rgb.shape[:2]
        size = preprocessing.input_size(SensorKind.COLOR, width, height, _PIXELS)
        boxes, scores = self.people(preprocessing.resized(rgb, size))
        boxes *= np.tile(np.divide((width, height), size), 2)
        return replace(
            frame, boxes=boxes[scores >= _SURE], ignored=boxes[(scores > _POSSIBLE) & (scores < _SURE)]
        )

    def people(self, rgb: Rgb) -> tuple[Floats, Floats]:
        """A hundred boxes, and the probability that each is a person."""
        run = Run({INPUT: torch.tensor(rgb[None])})
        deepest = resnet50(run, self._backbone)[-1]
        grid = functional.conv2d(run.values[deepest], *self._pair("input_projection"))[0]
        memory, places = grid.flatten(1).T, self._places(*grid.shape)
        for name in (f"encoder.layers.{layer}" for layer in range(_LAYERS)):
            memory = self._attend(f"{name}.self_attn", memory, places, memory, places)
            memory = self._digest(name, memory)
        queries = self._weights["query_position_embeddings.weight"]
        x = torch.zeros_like(queries)
        for name in (f"decoder.layers.{layer}" for layer in range(_LAYERS)):
            x = self._attend(f"{name}.self_attn", x, queries, x, queries)
            x = self._digest(name, self._attend(f"{name}.encoder_attn", x, queries, memory, places))
        x = self._norm("decoder.layernorm", x)
        scores = self._linear("class_labels_classifier", x).softmax(-1)[:, _PERSON]
        for layer in range(3):
            x = self._linear(f"bbox_predictor.layers.{layer}", x.relu() if layer else x)
        middles, sides = np.hsplit(x.sigmoid().numpy().astype(float), 2)
        boxes = np.hstack([middles - sides / 2, middles + sides / 2]).clip(0, 1) * (rgb.shape[1::-1] * 2)
        return boxes, scores.numpy().astype(float)

    def _places(self, channels: int, *sides: int) -> Tensor:
        """Sines and cosines of each cell's row, then of its column."""
        shares = torch.cartesian_prod(*(torch.arange(1, side + 1) / side for side in sides))
        angles = math.tau * shares[..., None] / 10_000 ** (torch.arange(channels // 4) / (channels // 4))
        return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)

    def _attend(self, name: str, x: Tensor, places: Tensor, memory: Tensor, memory_places: Tensor) -> Tensor:
        query, key, value = (
            self._linear(f"{name}.{part}_proj", source).view(len(source), _HEADS, -1).transpose(0, 1)
            for part, source in (("q", x + places), ("k", memory + memory_places), ("v", memory))
        )
        heard = functional.scaled_dot_product_attention(query, key, value).transpose(0, 1).flatten(1)
        return self._norm(f"{name}_layer_norm", x + self._linear(f"{name}.out_proj", heard))

    def _digest(self, name: str, x: Tensor) -> Tensor:
        y = self._linear(f"{name}.fc2", self._linear(f"{name}.fc1", x).relu())
        return self._norm(f"{name}.final_layer_norm", x + y)

    def _pair(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, *self._pair(name))

    def _norm(self, name: str, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *self._pair(name))
