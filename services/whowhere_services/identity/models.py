"""Lists the networks that the identity service loads."""

from pathlib import Path

from whowhere_services.runtime.models.registry import Model, Source

RESNET18 = Source(
    "timm/resnet18.a1_in1k",
    "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    "Apache-2.0",
)
WEIGHTS = Path(__file__).parent / "recognition" / "body_parts" / "weights"

# Every outfit records this model's digest, and matches only under it. So these weights must never change.
# New weights have to ship as a further descriptor.
BODY_PARTS = Model(
    "body-parts",
    RESNET18,
    "whowhere_services.identity.recognition.body_parts.onnx_build:build",
    (WEIGHTS / "network.npz",),
)
MODELS = (BODY_PARTS,)
