"""Defines `whowhere ros`, which bridges a live ROS 2 robot and a gateway."""

from contextlib import nullcontext
from typing import Annotated

from typer import Option

from whowhere_cli import options


def ros(
    out: options.ResultsFile = None,
    gallery: options.OptionalGallery = None,
    gateway: options.RunningService = None,
    narrate: Annotated[bool, Option("--narrate", help="Print who is where each second.")] = False,
    scan: options.ScanTopics = None,
    color: options.CameraTopics = None,
    depth: options.CameraTopics = None,
    thermal: options.CameraTopics = None,
    odom: options.Topic = None,
    rig: options.RigFile = None,
    robot: options.RobotName = None,
    domain: options.RosDomain = 0,
    loopback: options.RosLoopback = False,
    namespace: Annotated[str, Option(metavar="/NAME", help="A prefix for each of its own topics.")] = "",
    follow: Annotated[
        str, Option(metavar="NAME", help="Publish this person's pose for Nav2 to follow: a name or a label.")
    ] = "",
    horizon: Annotated[
        float, Option(min=0, max=10, metavar="SECONDS", help="How far ahead predicted obstacles reach.")
    ] = 1.5,
    allow_confirm: Annotated[
        bool, Option("--allow-confirm", help="Let any node in the ROS domain name and enrol people.")
    ] = False,
    seconds: options.Duration = None,
    floor_map: options.MapFile = None,
    map_name: options.MapName = None,
    zones: options.ZonesFile = None,
    overrides: options.SettingOverrides = None,
    credentials: options.Credentials = None,
) -> None:
    """Bridge a live ROS 2 robot: its sensors in, and people out as ROS topics.

    Example: whowhere ros --gallery staff.db
    """
    from whowhere_tools.operations.connect import Endpoint
    from whowhere_tools.output.sinks import Outputs
    from whowhere_tools.output.terminal import say
    from whowhere_tools.ros.dds.listener import Listener
    from whowhere_tools.ros.dds.node import Node
    from whowhere_tools.sources.rig_file import read_rig
    from whowhere_tools.streaming.live import STEERING_EXPIRY_S, LiveOptions, live_gateway, stream_live
    from whowhere_tools.streaming.ros_map_name import MapName
    from whowhere_tools.streaming.ros_publisher import RosPublisher, topic_prefix

    prefix = topic_prefix(namespace)
    outputs = Outputs(out, narrate, json_by_default=False)
    outputs.check(rig, gallery)
    rig_file = read_rig(rig)
    node = Node(domain, loopback=loopback)
    publisher = RosPublisher(node, prefix, horizon, follow)
    current_map = MapName(node, prefix, map_name)
    listener = Listener(node, options.topics_by_kind(scan, color, depth, thermal, odom), rig_file, say)
    live = LiveOptions(robot, seconds, STEERING_EXPIRY_S)
    overrides = options.with_map_and_zones(overrides, floor_map, zones)
    with (
        live_gateway(Endpoint.given(gateway, credentials), gallery, overrides) as endpoint,
        publisher.confirming(endpoint) if allow_confirm else nullcontext(),
    ):
        greeting = f"Listening in ROS domain {domain}."
        stream_live(
            endpoint,
            lambda stop: current_map.added_to(listener.readings(stop)),
            live,
            outputs,
            greeting,
            publish=publisher.publish,
        )
