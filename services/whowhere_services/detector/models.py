"""Declares the detector's model, which `whowhere models fetch` builds from DETR and the shipped weights."""

from pathlib import Path

from whowhere_services.runtime.models.registry import Model, Source

DETR = Source(
    "facebook/detr-resnet-50",
    "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    "Apache-2.0",
)
WEIGHTS = Path(__file__).parent / "networks" / "people.safetensors"
PEOPLE = Model(
    "people", DETR, "whowhere_services.detector.networks.architecture:build", (WEIGHTS,), version=2
)
MODELS = (PEOPLE,)
