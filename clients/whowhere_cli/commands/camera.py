"""Defines `whowhere camera`, which streams a live camera through a gateway."""

from typing import Annotated

from typer import Argument, Option

from whowhere_cli import options


def camera(
    source: Annotated[
        str, Argument(help="A webcam's number, an rtsp:// or http:// address, or a video.")
    ] = "0",
    out: options.ResultsFile = None,
    gallery: options.OptionalGallery = None,
    gateway: options.RunningService = None,
    narrate: options.Narrate = False,
    fps: Annotated[float, Option(min=0.1, max=120, help="Send at most this many frames a second.")] = 10,
    rig: options.RigFile = None,
    robot: options.RobotName = None,
    seconds: options.Duration = None,
    overrides: options.SettingOverrides = None,
    credentials: options.Credentials = None,
) -> None:
    """Stream a live camera, and show who is in view.

    Example: whowhere camera --narrate
    """
    from whowhere_tools.operations.connect import Endpoint
    from whowhere_tools.output.sinks import Outputs
    from whowhere_tools.sources.rig_file import read_rig
    from whowhere_tools.sources.webcam import open_camera
    from whowhere_tools.streaming.live import WATCHING_EXPIRY_S, LiveOptions, live_gateway, stream_live

    outputs = Outputs(out, narrate)
    outputs.check(source, rig, gallery)
    webcam = open_camera(source, read_rig(rig), fps)
    live = LiveOptions(robot, seconds, WATCHING_EXPIRY_S)
    with live_gateway(Endpoint.given(gateway, credentials), gallery, overrides) as endpoint:
        stream_live(endpoint, webcam.readings, live, outputs, f"Streaming {webcam.name}.")
