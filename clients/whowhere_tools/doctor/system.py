"""Examines running services, the robots that stream to them, and this machine's models."""

import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

import grpc
import numpy as np
from grpc_health.v1 import health_pb2, health_pb2_grpc

from whowhere.credentials import CredentialsFile
from whowhere.errors import WhowhereError
from whowhere.faults import FaultCode
from whowhere.gateway import GatewayClient
from whowhere.readings import SensorKind
from whowhere.results import Mode, People, SensorState
from whowhere.scenes import Scene
from whowhere.transport import open_channel
from whowhere_services import NAMES
from whowhere_services.runtime.models.registry import models_of
from whowhere_tools.doctor.calibrations import describe_calibrations
from whowhere_tools.doctor.report import Report
from whowhere_tools.output.scan_overlay import ScanOverlay

_HEALTH_TIMEOUT_S = 5
# A robot whose clock differs from this machine's by more than this gets a note.
_MAX_CLOCK_OFFSET_S = 2


def check_models(report: Report) -> None:
    """Report whether each of the services' networks is on this machine."""
    for model in {model.name: model for service in NAMES for model in models_of(service)}.values():
        if model.path.is_file():
            report.ok("models", f"{model.name} is on this machine")
        else:
            fix = "`whowhere models fetch`; a command that needs it also fetches it"
            report.note("models", f"{model.name} is not on this machine yet", fix)


def check_services(
    report: Report, addresses: Mapping[str, str], credentials: CredentialsFile, robot: str, seconds: float
) -> None:
    """Check each service's health, and then watch the gateway's robots, or only `robot`, for `seconds`."""
    is_up = {name: _is_healthy(report, name, address, credentials) for name, address in addresses.items()}
    if is_up.get("gateway"):
        _watch_robots(report, addresses["gateway"], credentials, robot, seconds)


def _is_healthy(report: Report, name: str, address: str, credentials: CredentialsFile) -> bool:
    try:
        with open_channel(address, credentials) as channel:
            check = health_pb2_grpc.HealthStub(channel).Check
            status = check(health_pb2.HealthCheckRequest(), timeout=_HEALTH_TIMEOUT_S).status
    except grpc.RpcError as error:
        fix = f"start it with `whowhere up`, or give --{name} HOST:PORT and any --credentials"
        report.fault(name, f"nothing answers at {address} ({error.code().name})", fix)
        return False
    if status != health_pb2.HealthCheckResponse.SERVING:
        report.fault(name, f"it is at {address}, but not ready", "its log says what it waits for")
        return False
    report.ok(name, f"serving at {address}")
    return True


def _watch_robots(
    report: Report, address: str, credentials: CredentialsFile, robot: str, seconds: float
) -> None:
    results: dict[str, list[tuple[int, People]]] = defaultdict(list)
    scenes: dict[str, tuple[People, Scene]] = {}
    with GatewayClient(address, credentials=credentials) as client:
        # Closing the client is what ends the watch. It then raises an error, which is expected.
        timer = threading.Timer(seconds, client.close)
        end_s = time.monotonic() + seconds
        timer.start()
        try:
            for result, scene in client.watch_scenes(robot):
                results[result.robot].append((time.time_ns(), result))
                kept = scenes.get(result.robot)
                if scene and (not kept or _worth_drawing(result, scene) >= _worth_drawing(*kept)):
                    scenes[result.robot] = result, scene
        except WhowhereError as error:
            if time.monotonic() < end_s:
                report.fault("gateway", f"it cannot be watched: {error}", "use credentials that may watch")
                return
        finally:
            timer.cancel()
    if not results:
        fix = "start the robot's program, `whowhere ros` or `whowhere camera`, with this gateway's address"
        silence = f"{robot} sent nothing" if robot else "no robot sent anything"
        report.fault("gateway", f"{silence} in {seconds:g} s", fix)
    for name, robot_results in results.items():
        _describe_robot(report, name, robot_results)
        if name in scenes:
            _describe_scene(report, *scenes[name])


def _worth_drawing(result: People, scene: Scene) -> tuple[int, int]:
    """Rank a scene: first by its number of images, and then by the people in them."""
    return len(scene.colors), sum(len(person.track.boxes) for person in result.people)


def _describe_robot(report: Report, name: str, results: Sequence[tuple[int, People]]) -> None:
    """Report on one robot. Each result comes with its time of arrival, in Unix nanoseconds."""
    (first_ns, _), (now_ns, last) = results[0], results[-1]
    rate = (len(results) - 1) / max(now_ns - first_ns, 1) * 1e9
    report.ok(name, f"{rate:.1f} results a second in the frame {last.frame}, {len(last.people)} people now")
    if last.blind:
        report.fault(name, "it is blind", "see its sensors")
    elif last.mode is Mode.LIVE and abs(offset_s := (now_ns - last.stamp_ns) / 1e9) > _MAX_CLOCK_OFFSET_S:
        text = f"its clock is {abs(offset_s):.1f} s {'behind' if offset_s > 0 else 'ahead of'} this machine's"
        report.note(name, text, "tracking is not affected; to compare times across robots, run NTP on them")
    for service in last.degraded:
        report.fault(
            name,
            f"the gateway gets no answer from {service}",
            f"start it, or correct the gateway's --{service}",
        )
    for status in last.sensors:
        if status.state is SensorState.OK:
            report.ok(status.sensor, f"{status.kind} of {name}, last heard {status.age_s:.2f} s ago")
        elif status.state.is_recognized and all(fault.sensor != status.sensor for fault in last.faults):
            since = (
                "has sent nothing" if status.age_s is None else f"has been silent for {status.age_s:.1f} s"
            )
            text = f"{status.kind} of {name} {since}"
            report.fault(status.sensor, text, "check its driver, and the link", FaultCode.SENSOR_SILENT)
    # A fault that came and went while the robot was watched counts too.
    faults = {(fault.sensor, fault.code): fault for _, result in results for fault in result.faults}
    for fault in faults.values():
        report.problem(fault.sensor, fault.text, fault.code)


def _describe_scene(report: Report, result: People, scene: Scene) -> None:
    """Report a robot's calibrations, and keep its images and scan for the picture."""
    moves = any(status.kind is SensorKind.ODOMETRY for status in result.sensors)
    describe_calibrations(report, scene.calibrations, moves=moves)
    laser = next((each for each in scene.calibrations if each.kind is SensorKind.LASER), None)
    if laser and laser.mount and result.base:
        returns = result.base.inverse().apply(scene.points.astype(np.float64))
        returns[:, 2] = laser.mount.z
        for camera in scene.calibrations:
            if camera.kind is SensorKind.COLOR and (frame := scene.colors.get(camera.sensor)):
                report.overlays[camera.sensor] = ScanOverlay(frame, camera, returns)
