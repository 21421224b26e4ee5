"""Publishes the topics that REP 155 gives each person, under /humans/persons/ID/, while they are tracked."""

from whowhere.results import People, Person
from whowhere_tools.ros import output_messages, person_ids
from whowhere_tools.ros.dds.node import Node, Publication

# The REP asks for 1 while somebody is seen, 0 if their place is unknown, and suggests this in between.
_PREDICTED_CONFIDENCE = 0.5


class PersonTopics:
    """Creates a person's topics when they appear, and removes them when they leave.

    A latched name would otherwise outlive a person who has been forgotten.
    """

    def __init__(self, node: Node, prefix: str) -> None:
        self._node, self._prefix = node, f"{prefix}/humans/persons"
        self._present: set[str] = set()
        self._gone: set[str] = set()
        """These people's topics stay for one more result, so that their last message is delivered."""

    def publish(self, result: People | None) -> None:
        """Bring the topics up to date with a result. None stands for no result."""
        people = {}
        if result and not result.blind:
            people = {person_ids.identifier(person, result.stream_id): person for person in result.people}
        for key in self._gone - people.keys():
            for name in ("anonymous", "name", "location_confidence"):
                self._node.withdraw(f"{self._prefix}/{key}/{name}")
        for key in people.keys() - self._present - self._gone:
            self._advertise(key, people[key])
        self._gone, self._present = self._present - people.keys(), set(people)
        for key in self._present | self._gone:
            confidence = output_messages.new("std_msgs/Float32", _location_confidence(people.get(key)))
            self._node.publish(f"{self._prefix}/{key}/location_confidence", confidence)

    def _advertise(self, key: str, person: Person) -> None:
        latched = {"anonymous": output_messages.new("std_msgs/Bool", not person.name)}
        if person.name:
            latched["name"] = output_messages.new("std_msgs/String", person.name)
        for name, message in latched.items():
            topic = f"{self._prefix}/{key}/{name}"
            self._node.advertise(Publication(topic, message.__msgtype__, is_latched=True))
            self._node.publish(topic, message)
        topic = f"{self._prefix}/{key}/location_confidence"
        self._node.advertise(Publication(topic, "std_msgs/msg/Float32", is_latched=False))


def _location_confidence(person: Person | None) -> float:
    if not (person and person.track.motion):
        return 0.0
    return 1.0 if person.track.seen else _PREDICTED_CONFIDENCE
