"""The checks on a caller's requests that only the gateway needs."""

from whowhere.errors import RefusedError
from whowhere.limits import checked_name
from whowhere.v1 import gateway_pb2
from whowhere_services.runtime.admission import Admission, TokenBucket
from whowhere_services.runtime.rights import LOCAL, Caller, Right

# A caller with one of these rights may confirm the tracks of any robot.
_RIGHTS_FOR_ANY_ROBOT = {Right.CHANGE, Right.SERVICE}


class RobotRequestGuard:
    """Checks the requests of one call: a robot may act only under its own name, and at a limited rate."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._live_rate: TokenBucket | None = None

    def __call__(self, caller: Caller, request: object) -> None:
        if isinstance(request, gateway_pb2.StreamRequest) and request.HasField("open"):
            _check_robot_name(caller, request.open.robot)
            if request.open.mode != gateway_pb2.MODE_REPLAY:
                self._live_rate = self._live_rate or self._admission.live_readings(caller)
        elif isinstance(request, gateway_pb2.ConfirmRequest) and caller.rights.isdisjoint(
            _RIGHTS_FOR_ANY_ROBOT
        ):
            _check_robot_name(caller, request.robot)
        if self._live_rate:
            self._live_rate.count()


def _check_robot_name(caller: Caller, robot: str) -> None:
    if caller is not LOCAL and checked_name(robot, "the robot's name") != caller.name:
        raise RefusedError(f"these credentials are for the robot {caller.name!r}, not {robot!r}")
