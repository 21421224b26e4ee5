"""The networks that the identity service loads."""

from pathlib import Path

from whowhere_services.runtime.models.registry import RESNET18, Model

WEIGHTS = Path(__file__).parent / "recognition" / "body_parts" / "weights"

# Outfits record its digest. Other weights make another descriptor, and users' galleries still need this one.
BODY_PARTS = Model(
    "body-parts",
    RESNET18,
    "whowhere_services.identity.recognition.body_parts.onnx_build:build",
    (WEIGHTS / "network.npz",),
)
MODELS = (BODY_PARTS,)
