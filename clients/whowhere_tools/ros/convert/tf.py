"""Keeps tf's tree of coordinate frames, and finds the robot's base and its odometry in it."""

from collections.abc import Iterable
from typing import NamedTuple

from whowhere.faults import Fault, FaultCode
from whowhere.geometry import Transform
from whowhere_tools.ros.convert.codecs import RosMessage
from whowhere_tools.ros.convert.tf_edges import Edge, Update, updates

# The first is preferred: by REP 120, base_footprint is on the floor, where whowhere's base frame belongs.
BASE_NAMES = ("base_footprint", "base_link")

# An edge's fault is cleared by the first valid transform that comes this long after its last invalid one.
_INVALID_HOLD_NS = 2 * 10**9

_Pair = tuple[str, str]
"""The frame_ids of a parent and its child."""


class _Invalid(NamedTuple):
    fault: Fault
    arrived_ns: int


class _Lookup(NamedTuple):
    transform: Transform | None
    path: set[str]
    """The frames whose edges to their parents the transform is made of."""


class FrameTree:
    """Keeps the newest pose of each coordinate frame in its parent. Unlike tf2, it keeps no history.

    What a robot publishes need not be a tree. Edges that are invalid or that contradict others are left out,
    and `faults` says which.
    """

    def __init__(self) -> None:
        self._edges: dict[_Pair, Edge] = {}
        # This is each frame's parent. An edge may be used backwards, if its child has a better parent.
        self._parents: dict[str, str] = {}
        self._structure_faults: dict[str, Fault] = {}
        self._invalid: dict[_Pair, _Invalid] = {}
        self._conflicting: set[_Pair] = set()
        # The answers of `lookup` are cached, because each reading asks for its sensor's mount.
        self._lookups: dict[_Pair, _Lookup] = {}

    def __contains__(self, child: str) -> bool:
        """Say whether a frame has a parent. The root of the tree has none."""
        return child in self._parents

    def preload(self, tf: RosMessage) -> None:
        """Learn the structure of the tree from a message that is read ahead of its time.

        It takes new edges, and the signs of a second publisher of a static edge: a value on /tf, or another
        static value at about the same time. Any other change must wait until the message's time has come.
        """
        for update in updates(tf):
            edge = self._edges.get((update.parent, update.child))
            if update.fault() and not update.is_static:
                continue
            if edge is None or (edge.is_concurrent(update) if update.is_static else not edge.is_dynamic):
                self.update(update)

    def add_static(self, parent: str, child: str, transform: Transform) -> None:
        """Add a fixed edge that does not come from tf."""
        self.update(Update(parent, child, transform, 0, 0, is_static=True))

    def note_valid(self, update: Update) -> None:
        """Let a valid transform clear its edge's fault, without storing its value. Odometry needs no more."""
        invalid = self._invalid.get((update.parent, update.child))
        if invalid and update.arrived_ns - invalid.arrived_ns > _INVALID_HOLD_NS:
            del self._invalid[update.parent, update.child]

    def update(self, update: Update) -> None:
        """Store a transform, or its fault if it is invalid."""
        pair = update.parent, update.child
        if fault := update.fault():
            self._invalid[pair] = _Invalid(fault, update.arrived_ns)
            return
        self.note_valid(update)
        if (edge := self._edges.get(pair)) is None:
            self._edges[pair] = Edge(update)
            self._rebuild()
            return
        old_transform, was_dynamic = edge.transform, edge.is_dynamic
        edge.update(update)
        if edge.conflict:
            self._conflicting.add(pair)
        else:
            self._conflicting.discard(pair)
        if edge.is_dynamic != was_dynamic:
            self._rebuild()
        elif edge.transform != old_transform:
            is_used_backwards = self._parents.get(update.parent) == update.child
            moved = update.parent if is_used_backwards else update.child
            self._lookups = {key: lookup for key, lookup in self._lookups.items() if moved not in lookup.path}

    @property
    def has_faults(self) -> bool:
        return bool(self._structure_faults or self._invalid or self._conflicting)

    def faults(self, frame_ids: Iterable[str]) -> tuple[Fault, ...]:
        """Return what is wrong with the edges from these frames to their parents, once for each code."""
        wanted = set(frame_ids)
        faults = [fault for frame_id, fault in self._structure_faults.items() if frame_id in wanted]
        faults += [invalid.fault for (_, child), invalid in self._invalid.items() if child in wanted]
        for parent, child in sorted(self._conflicting):
            if child in wanted:
                text = f"tf has {parent} to {child} {self._edges[parent, child].conflict}"
                faults.append(Fault(FaultCode.TF_CONFLICT, f"{text}; let only one node publish it"))
        # In reverse order, the first fault of each code overwrites the later ones.
        return tuple({fault.code: fault for fault in reversed(faults)}.values())

    def chain(self, frame_id: str) -> list[str]:
        """Return the frame, its parent, and so on up to the root."""
        chain = [frame_id]
        while chain[-1] in self._parents:
            chain.append(self._parents[chain[-1]])
        return chain

    def lookup(self, parent: str, child: str) -> Transform | None:
        """Return the pose of any frame `child` in any frame `parent`, or None if no path joins them."""
        if (parent, child) not in self._lookups:
            parent_chain, child_chain = self.chain(parent), self.chain(child)
            ancestor = next((frame_id for frame_id in child_chain if frame_id in parent_chain), None)
            transform = None
            if ancestor is not None:
                transform = self._pose_in(ancestor, parent).inverse() @ self._pose_in(ancestor, child)
            self._lookups[parent, child] = _Lookup(transform, set(parent_chain) ^ set(child_chain))
        return self._lookups[parent, child].transform

    def are_on_one_robot(self, one: str, other: str) -> bool:
        """Say whether the path between two frames avoids all odometry, and any second robot's base."""
        first, second = self.chain(one), self.chain(other)
        if any(_is_base(frame_id) for frame_id in first if frame_id in second):
            return True
        # The path goes up one branch to the common ancestor, and down the other.
        branches = (
            [frame_id for frame_id in first if frame_id not in second],
            [frame_id for frame_id in second if frame_id not in first],
        )
        has_two_bases = all(any(map(_is_base, branch)) for branch in branches)
        return not has_two_bases and not any(map(self._is_odometry_child, branches[0] + branches[1]))

    def robot_bases(self) -> list[str]:
        """Return the topmost base frame of each robot in the tree."""
        bases = dict.fromkeys(frame_id for pair in self._edges for frame_id in pair if _is_base(frame_id))
        return [base for base in bases if bases.keys().isdisjoint(self.chain(base)[1:])]

    def odometry_edge(self, frame_id: str) -> _Pair | None:
        """Return the topmost odometry edge above a frame: the odometry frame and its child."""
        child = next(filter(self._is_odometry_child, reversed(self.chain(frame_id))), None)
        return (self._parents[child], child) if child else None

    def base(self, robot_root: str, sensor_frame_id: str) -> str:
        """Return the base frame of the robot that carries a sensor.

        It is sought at and below `robot_root`. If no frame there has a base's name, that is `robot_root`.
        """
        bases = [
            frame_id
            for frame_id in (robot_root, *self._parents)
            if _is_base(frame_id)
            and robot_root in self.chain(frame_id)
            and self.are_on_one_robot(sensor_frame_id, frame_id)
        ]
        return next((base for name in BASE_NAMES for base in bases if base.endswith(name)), robot_root)

    def _is_odometry_child(self, child: str) -> bool:
        pair = self._parents.get(child, ""), child
        return pair in self._edges and self._looks_like_odometry(pair)

    def _looks_like_odometry(self, pair: _Pair) -> bool:
        """Say whether an edge is on /tf, and goes from an odometry frame or from the world to a base."""
        parent, child = pair
        has_odometry_names = "odom" not in child and ("odom" in parent or _is_base(child))
        return self._edges[pair].is_dynamic and has_odometry_names and not _is_base(parent)

    def _rebuild(self) -> None:
        """Choose each frame's parent. Edges are attached by priority, and those that do not fit are rejected.

        Odometry comes first, then the edges below a base, and then all others. So of two edges that
        contradict each other, the one on the robot wins.
        """
        self._parents, self._structure_faults, self._lookups = {}, {}, {}
        # Edges from a frame with "odom" in its name go before others, such as one from map to base_link.
        odometry = sorted(
            filter(self._looks_like_odometry, self._edges), key=lambda pair: "odom" not in pair[0]
        )
        # An edge that joins two children of odometry, such as base_footprint and base_link, goes before both.
        children = {child for _, child in odometry}
        between_children = [pair for pair in self._edges if pair[0] in children and pair[1] in children]
        first = dict.fromkeys([*between_children, *odometry])
        rejected = [pair for pair in first if not self._attach(*pair)]
        remaining = [pair for pair in self._edges if pair not in first]
        while remaining:
            on_robot = [pair for pair in remaining if any(map(_is_base, self.chain(pair[0])))]
            rejected += [pair for pair in on_robot or remaining if not self._attach(*pair)]
            remaining = [pair for pair in remaining if pair not in on_robot] if on_robot else []
        for parent, child in rejected:
            self._reject(parent, child)

    def _attach(self, parent: str, child: str) -> bool:
        """Add an edge to the tree and return True, unless it gives a second parent or closes a loop."""
        if child in self._parents or child in self.chain(parent):
            return False
        self._parents[child] = parent
        return True

    def _reject(self, parent: str, child: str) -> None:
        """Record why an edge does not fit the tree, and use it backwards if that is possible."""
        if child in self.chain(parent):
            text = f"tf's edge from {parent} to {child} closes a loop, and is left out; remove one edge"
            fault = Fault(FaultCode.TF_CONFLICT, text)
            self._structure_faults[parent] = self._structure_faults[child] = fault
            return
        kept = self._parents[child]
        text = f"tf gives {child} two parents, {kept} and {parent}, and {kept} is used; publish only one"
        self._structure_faults[child] = Fault(FaultCode.TF_CONFLICT, text)
        # A static edge holds in both directions, as when base_footprint is published above base_link.
        if not self._edges[parent, child].is_dynamic:
            self._attach(child, parent)

    def _pose_in(self, ancestor: str, frame_id: str) -> Transform:
        pose = Transform()
        while frame_id != ancestor:
            parent = self._parents[frame_id]
            edge = self._edges.get((parent, frame_id))
            step = edge.transform if edge else self._edges[frame_id, parent].transform.inverse()
            pose, frame_id = step @ pose, parent
        return pose


def _is_base(frame_id: str) -> bool:
    return frame_id.endswith(BASE_NAMES)
