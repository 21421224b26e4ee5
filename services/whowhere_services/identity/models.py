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

YUNET = Model(
    "yunet",
    Source(
        "opencv/face_detection_yunet",
        "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
        "49f000ec501fef24739071fc7e68267d32209045b6822c0c72dce1da25726f10",
        "MIT",
        "face_detection_yunet_2023mar_int8bq.onnx",
    ),
    is_for_faces=True,
)
SFACE = Model(
    "sface",
    Source(
        "opencv/face_recognition_sface",
        "3d7082438a6e4551e840c9b2bb60b71e8da4b524",
        "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
        "Apache-2.0",
        "face_recognition_sface_2021dec_int8bq.onnx",
    ),
    "whowhere_services.identity.recognition.faces.onnx_build:build",
    is_for_faces=True,
)
MODELS = (BODY_PARTS, YUNET, SFACE)
