"""A recording's tree of frames, and which of them are the robot's base and its odometry."""

from collections.abc import Iterable

from whowhere.faults import Fault, FaultCode
from whowhere.geometry import Transform
from whowhere_tools.ros.convert.codecs import RosMessage
from whowhere_tools.ros.convert.tf_edges import Edge, Update, updates

# REP 120: base_footprint is on the floor, where whowhere's base frame belongs.
BASE_NAMES = ("base_footprint", "base_link")

# An invalid transform stays a fault for this long after the edge's next valid one.
_INVALID_LINGERS_NS = 2 * 10**9

_Pair = tuple[str, str]
"""A parent frame and its child."""


class FrameTree:
    """The newest transform of each frame in its parent.

    What is published need not be a tree. Edges that are invalid or contradict others are left out, and
    `faults` says which.
    """

    def __init__(self) -> None:
        self._edges: dict[_Pair, Edge] = {}
        # Each frame's parent in the tree. An edge may be used backwards, if its child has a better parent.
        self._parents: dict[str, str] = {}
        self._structure_faults: dict[str, Fault] = {}
        self._invalid: dict[_Pair, tuple[Fault, int]] = {}
        self._contradicted: set[_Pair] = set()
        # Each answer of `lookup`, with the frames on its way. Mounts are asked for at every reading.
        self._found: dict[_Pair, tuple[Transform | None, set[str]]] = {}

    def __contains__(self, child: str) -> bool:
        return child in self._parents

    def learn(self, tf: RosMessage) -> None:
        """Note the frames that are new, ahead of their use."""
        for update in updates(tf):
            edge = self._edges.get((update.parent, update.child))
            if update.fault() and not update.is_static:
                continue
            # A second publisher shows at once. Any other change must wait for its time.
            if edge is None or (edge.is_fresh(update) if update.is_static else not edge.moves):
                self.update(update)

    def place(self, parent: str, child: str, transform: Transform) -> None:
        """Add an edge that does not come from tf."""
        self.update(Update(parent, child, transform, 0, 0, is_static=True))

    def note_valid(self, update: Update) -> None:
        """Take in a valid transform whose value the tree has no use for, as the odometry's."""
        invalid = self._invalid.get((update.parent, update.child))
        if invalid and update.arrived_ns - invalid[1] > _INVALID_LINGERS_NS:
            del self._invalid[update.parent, update.child]

    def update(self, update: Update) -> None:
        pair = update.parent, update.child
        if fault := update.fault():
            self._invalid[pair] = fault, update.arrived_ns
            return
        self.note_valid(update)
        if (edge := self._edges.get(pair)) is None:
            self._edges[pair] = Edge(update)
            self._rebuild()
            return
        before, moved = edge.transform, edge.moves
        edge.update(update)
        (self._contradicted.add if edge.contradiction else self._contradicted.discard)(pair)
        if edge.moves != moved:
            self._rebuild()
        elif edge.transform != before:
            lower = update.parent if self._parents.get(update.parent) == update.child else update.child
            self._found = {key: found for key, found in self._found.items() if lower not in found[1]}

    @property
    def has_faults(self) -> bool:
        return bool(self._structure_faults or self._invalid or self._contradicted)

    def faults(self, frames: Iterable[str]) -> tuple[Fault, ...]:
        """Return what is wrong with the edges from these frames to their parents, once for each code."""
        wanted = set(frames)
        found = [fault for frame, fault in self._structure_faults.items() if frame in wanted]
        found += [fault for (_, child), (fault, _) in self._invalid.items() if child in wanted]
        for parent, child in sorted(self._contradicted):
            if child in wanted:
                text = f"tf has {parent} to {child} {self._edges[parent, child].contradiction}"
                found.append(Fault(FaultCode.TF_CONFLICT, f"{text}; let only one node publish it"))
        return tuple({fault.code: fault for fault in reversed(found)}.values())

    def chain(self, frame: str) -> list[str]:
        """The frame, its parent, and so on to the root."""
        frames = [frame]
        while frames[-1] in self._parents:
            frames.append(self._parents[frames[-1]])
        return frames

    def lookup(self, parent: str, child: str) -> Transform | None:
        """Where `child` lies in `parent`; None if no path joins them."""
        if (parent, child) not in self._found:
            above, below = self.chain(parent), self.chain(child)
            shared = next((frame for frame in below if frame in above), None)
            found = None if shared is None else self._in(shared, parent).inverse() @ self._in(shared, child)
            self._found[parent, child] = found, {*above} ^ {*below}
        return self._found[parent, child][0]

    def are_on_one_robot(self, one: str, other: str) -> bool:
        """Say whether the path between two frames avoids all odometry, and any second robot's base."""
        first, second = self.chain(one), self.chain(other)
        if any(frame.endswith(BASE_NAMES) for frame in first if frame in second):
            return True
        sides = [
            [frame for frame in own if frame not in rest] for own, rest in ((first, second), (second, first))
        ]
        has_two_bases = all(any(frame.endswith(BASE_NAMES) for frame in side) for side in sides)
        return not has_two_bases and not any(self._is_odometry(frame) for side in sides for frame in side)

    def robot_bases(self) -> list[str]:
        """Return the topmost base frame of each robot in the tree."""
        frames = dict.fromkeys(frame for pair in self._edges for frame in pair if frame.endswith(BASE_NAMES))
        return [frame for frame in frames if frames.keys().isdisjoint(self.chain(frame)[1:])]

    def odometry_edge(self, sensor: str) -> _Pair | None:
        """The odometry frame and its child."""
        child = next(filter(self._is_odometry, reversed(self.chain(sensor))), None)
        return (self._parents[child], child) if child else None

    def base(self, body: str, sensor: str) -> str:
        """The base frame of the robot that carries `sensor`, below the frame `body`."""
        frames = [
            frame
            for frame in (body, *self._parents)
            if frame.endswith(BASE_NAMES)
            and body in self.chain(frame)
            and self.are_on_one_robot(sensor, frame)
        ]
        return next((frame for name in BASE_NAMES for frame in frames if frame.endswith(name)), body)

    def _is_odometry(self, child: str) -> bool:
        pair = self._parents.get(child, ""), child
        return pair in self._edges and self._looks_like_odometry(pair)

    def _looks_like_odometry(self, pair: _Pair) -> bool:
        parent, child = pair
        is_named_so = "odom" not in child and ("odom" in parent or child.endswith(BASE_NAMES))
        return self._edges[pair].moves and is_named_so and not parent.endswith(BASE_NAMES)

    def _rebuild(self) -> None:
        """Choose each frame's parent. Of edges that contradict each other, those on the robot win."""
        self._parents, self._structure_faults, self._found = {}, {}, {}
        odometry = sorted(
            filter(self._looks_like_odometry, self._edges), key=lambda pair: "odom" not in pair[0]
        )
        driven = {child for _, child in odometry}
        left = dict.fromkeys(
            [*(pair for pair in self._edges if pair[0] in driven and pair[1] in driven), *odometry]
        )
        refused = [pair for pair in left if not self._attach(*pair)]
        rest = [pair for pair in self._edges if pair not in left]
        while rest:
            on_robot = [
                pair for pair in rest if any(each.endswith(BASE_NAMES) for each in self.chain(pair[0]))
            ]
            refused += [pair for pair in on_robot or rest if not self._attach(*pair)]
            rest = [pair for pair in rest if pair not in on_robot] if on_robot else []
        for parent, child in refused:
            self._refuse(parent, child)

    def _attach(self, parent: str, child: str) -> bool:
        if child in self._parents or child in self.chain(parent):
            return False
        self._parents[child] = parent
        return True

    def _refuse(self, parent: str, child: str) -> None:
        if child in self.chain(parent):
            text = f"tf's edge from {parent} to {child} closes a loop, and is left out; remove one edge"
            self._structure_faults[parent] = self._structure_faults[child] = Fault(
                FaultCode.TF_CONFLICT, text
            )
            return
        kept = self._parents[child]
        text = f"tf gives {child} two parents, {kept} and {parent}, and {kept} is used; publish only one"
        self._structure_faults[child] = Fault(FaultCode.TF_CONFLICT, text)
        # A rigid edge holds in both directions, as when base_footprint is published above base_link.
        if not self._edges[parent, child].moves:
            self._attach(child, parent)

    def _in(self, ancestor: str, frame: str) -> Transform:
        total = Transform()
        while frame != ancestor:
            parent = self._parents[frame]
            edge = self._edges.get((parent, frame))
            total = (edge.transform if edge else self._edges[frame, parent].transform.inverse()) @ total
            frame = parent
        return total
