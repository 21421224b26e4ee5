"""Defines `whowhere replay`, which streams a recording through a gateway."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whowhere_cli import options


def replay(
    recording: Annotated[Path, Argument(help="A ROS 1 bag, a ROS 2 bag or a video file.")],
    out: options.ResultsFile = None,
    gallery: options.OptionalGallery = None,
    gateway: options.RunningService = None,
    video: options.VideoFile = None,
    rate: options.Rate = None,
    narrate: options.Narrate = False,
    scan: options.ScanTopics = None,
    color: options.CameraTopics = None,
    depth: options.CameraTopics = None,
    thermal: options.CameraTopics = None,
    odom: options.Topic = None,
    rig: options.RigFile = None,
    record: Annotated[bool, Option("--record", help="Store sightings and events in the gallery.")] = False,
    recorded_at: Annotated[
        str | None,
        Option(metavar="TIME", help="With --record: when the recording began, if its stamps do not say."),
    ] = None,
    floor_map: options.MapFile = None,
    map_name: options.MapName = None,
    zones: options.ZonesFile = None,
    overrides: options.SettingOverrides = None,
    credentials: options.Credentials = None,
) -> None:
    """Stream a recording, and write who is where.

    Example: whowhere replay hall.bag --gallery staff.db --out people.jsonl --video people.mp4
    """
    from whowhere.errors import InvalidInputError
    from whowhere_tools.operations.connect import Endpoint, existing_gallery
    from whowhere_tools.output.sinks import Outputs
    from whowhere_tools.site.times import parse_time
    from whowhere_tools.sources.recording import open_recording
    from whowhere_tools.streaming.replay import replay_gateway, replay_robot_name, stream_recording

    if record and not (gallery or gateway):
        raise InvalidInputError("--record needs a place to store: give --gallery or --gateway")
    if recorded_at and not record:
        raise InvalidInputError("--recorded-at dates the stored events, so it needs --record")
    if map_name and not (gallery or gateway):
        raise InvalidInputError("--map-name needs the site's maps: give --gallery or --gateway")
    recorded_ns = parse_time(recorded_at, "--recorded-at")
    source = open_recording(recording, options.topics_by_kind(scan, color, depth, thermal, odom), rig)
    outputs = Outputs(out, narrate, video)
    outputs.check(recording, rig, existing_gallery(gallery))
    running = Endpoint.given(gateway, credentials)
    overrides = options.with_map_and_zones(overrides, floor_map, zones)
    with replay_gateway(source, running, gallery, overrides, record=record) as endpoint:
        robot, greeting = replay_robot_name(endpoint, recording), f"Replaying {source.summary}."
        stream_recording(
            endpoint,
            robot,
            source,
            outputs,
            greeting,
            rate,
            record=record,
            recorded_unix_ns=recorded_ns,
            map_name=map_name,
        )
