"""A recording's tree of frames, and which of them are the robot's base and its odometry."""

from collections.abc import Iterator

from whowhere.geometry import Transform
from whowhere_tools.recordings import messages
from whowhere_tools.recordings.codecs import Heard, Message

# REP 120: base_footprint is on the floor, where whowhere's base frame belongs.
BASE_NAMES = ("base_footprint", "base_link")


def edges(tf: Message) -> Iterator[tuple[str, str, Transform, Message]]:
    """Parent, child, transform, and the stamped message that gave them."""
    for each in tf.transforms:
        parent, child = messages.frame_name(each.header.frame_id), messages.frame_name(each.child_frame_id)
        yield parent, child, messages.transform(each.transform.translation, each.transform.rotation), each


class FrameTree:
    """The newest transform of each frame in its parent."""

    def __init__(self) -> None:
        self._edges: dict[str, tuple[str, Transform]] = {}
        self._moving: set[str] = set()
        # Each answer of `lookup`, with the frames on its way. Mounts are asked for at every reading.
        self._found: dict[tuple[str, str], tuple[Transform | None, set[str]]] = {}

    def __contains__(self, child: str) -> bool:
        return child in self._edges

    def learn(self, tf: Heard) -> None:
        """Note the frames that are new, ahead of their use."""
        for parent, child, transform, _ in edges(tf.message):
            if child not in self:
                self.place(parent, child, transform)
            if not tf.topic.endswith("static"):
                self._moving.add(child)

    def place(self, parent: str, child: str, transform: Transform) -> None:
        if self._edges.get(child) != (parent, transform):
            self._edges[child] = parent, transform
            self._found = {key: found for key, found in self._found.items() if child not in found[1]}

    def chain(self, frame: str) -> list[str]:
        """The frame, its parent, and so on to the root."""
        frames = [frame]
        while frames[-1] in self._edges and (parent := self._edges[frames[-1]][0]) not in frames:
            frames.append(parent)
        return frames

    def lookup(self, parent: str, child: str) -> Transform | None:
        """Where `child` lies in `parent`; None if no path joins them."""
        if (parent, child) not in self._found:
            above, below = self.chain(parent), self.chain(child)
            shared = next((frame for frame in below if frame in above), None)
            found = None if shared is None else self._in(shared, parent).inverse() @ self._in(shared, child)
            self._found[parent, child] = found, {*above} ^ {*below}
        return self._found[parent, child][0]

    def odometry_edge(self, sensor: str) -> tuple[str, str] | None:
        """The odometry frame and its child."""
        for child in reversed(self.chain(sensor)):
            if (
                child in self._moving
                and "odom" not in child
                and ("odom" in self._edges[child][0] or child.endswith(BASE_NAMES))
            ):
                parent = self._edges[child][0]
                if not parent.endswith(BASE_NAMES):
                    return parent, child
        return None

    def base(self, body: str) -> str:
        """The base frame of the robot whose topmost frame is `body`."""
        frames = [frame for frame in (body, *self._edges) if body in self.chain(frame)]
        return next((frame for name in BASE_NAMES for frame in frames if frame.endswith(name)), body)

    def _in(self, ancestor: str, frame: str) -> Transform:
        total = Transform()
        while frame != ancestor:
            frame, step = self._edges[frame]
            total = step @ total
        return total
