"""Runs the whole of DETR (Carion et al., 2020), to label the people in images that have no boxes."""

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
from whowhere_training.detector.layers import TorchGraph

# DETR's encoder and its decoder each have this many layers.
_LAYERS = 6
# Each attention layer has this many heads.
_HEADS = 8
# This is COCO's number for the class "person".
_PERSON_CLASS = 1
# An image is scaled to this many pixels.
_INPUT_PIXELS = 640 * 480
# A box with at least this probability becomes a label.
_PERSON_SCORE = 0.9
# A box between this probability and the one above becomes a region that the loss ignores.
_IGNORED_SCORE = 0.3


class Teacher:
    """Runs DETR's backbone and transformer in torch, from its published arrays."""

    def __init__(self, detr: Weights) -> None:
        self._backbone = backbone_of(detr)
        self._weights = {
            key.removeprefix("model."): torch.tensor(array)
            for key, array in detr.items()
            if BACKBONE_PREFIX not in key
        }

    def boxed(self, frame: LabelledImages) -> LabelledImages:
        """Return the frame with DETR's boxes, or unchanged if it has boxes already."""
        if frame.boxes is not None:
            return frame
        rgb = frame.images[SensorKind.COLOR]
        height, width = rgb.shape[:2]
        size = preprocessing.input_size(SensorKind.COLOR, width, height, _INPUT_PIXELS)
        boxes, scores = self.people(preprocessing.resized(rgb, size))
        boxes *= np.tile(np.divide((width, height), size), 2)
        return replace(
            frame,
            boxes=boxes[scores >= _PERSON_SCORE],
            ignored=boxes[(scores > _IGNORED_SCORE) & (scores < _PERSON_SCORE)],
        )

    def people(self, rgb: Rgb) -> tuple[Floats, Floats]:
        """Return DETR's boxes, shape (100, 4) in pixels, and the probability that each is a person."""
        graph = TorchGraph({INPUT: torch.tensor(rgb[None])})
        deepest = resnet50(graph, self._backbone)[-1]
        grid = functional.conv2d(graph.values[deepest], *self._weight_and_bias("input_projection"))[0]
        memory, positions = grid.flatten(1).T, self._position_encoding(*grid.shape)
        for name in (f"encoder.layers.{layer}" for layer in range(_LAYERS)):
            memory = self._attend(f"{name}.self_attn", memory, positions, memory, positions)
            memory = self._feed_forward(name, memory)
        queries = self._weights["query_position_embeddings.weight"]
        x = torch.zeros_like(queries)
        for name in (f"decoder.layers.{layer}" for layer in range(_LAYERS)):
            x = self._attend(f"{name}.self_attn", x, queries, x, queries)
            x = self._feed_forward(name, self._attend(f"{name}.encoder_attn", x, queries, memory, positions))
        x = self._norm("decoder.layernorm", x)
        scores = self._linear("class_labels_classifier", x).softmax(-1)[:, _PERSON_CLASS]
        for layer in range(3):
            x = self._linear(f"bbox_predictor.layers.{layer}", x.relu() if layer else x)
        centres, sides = np.hsplit(x.sigmoid().numpy().astype(float), 2)
        boxes = np.hstack([centres - sides / 2, centres + sides / 2]).clip(0, 1) * (rgb.shape[1::-1] * 2)
        return boxes, scores.numpy().astype(float)

    def _position_encoding(self, channels: int, *sides: int) -> Tensor:
        """Return the sine and cosine encoding of each cell's row and column, shape (cells, channels)."""
        shares = torch.cartesian_prod(*(torch.arange(1, side + 1) / side for side in sides))
        angles = math.tau * shares[..., None] / 10_000 ** (torch.arange(channels // 4) / (channels // 4))
        return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)

    def _attend(
        self, name: str, x: Tensor, positions: Tensor, memory: Tensor, memory_positions: Tensor
    ) -> Tensor:
        """Apply multi-head attention from `x` to `memory`, with its residual connection and layer norm."""
        query, key, value = (
            self._linear(f"{name}.{part}_proj", source).view(len(source), _HEADS, -1).transpose(0, 1)
            for part, source in (("q", x + positions), ("k", memory + memory_positions), ("v", memory))
        )
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(0, 1).flatten(1)
        return self._norm(f"{name}_layer_norm", x + self._linear(f"{name}.out_proj", attended))

    def _feed_forward(self, name: str, x: Tensor) -> Tensor:
        y = self._linear(f"{name}.fc2", self._linear(f"{name}.fc1", x).relu())
        return self._norm(f"{name}.final_layer_norm", x + y)

    def _weight_and_bias(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, *self._weight_and_bias(name))

    def _norm(self, name: str, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *self._weight_and_bias(name))
