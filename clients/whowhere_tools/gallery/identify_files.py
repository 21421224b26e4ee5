"""Sends picture files to the identity service, and prints whom each one shows."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from whowhere.errors import InvalidInputError
from whowhere.identity import IdentityClient
from whowhere.images import Image
from whowhere.results import Identification
from whowhere.results.gallery import Verification
from whowhere_tools.output.gallery_text import print_identification, print_verification
from whowhere_tools.output.terminal import say
from whowhere_tools.sources.image_files import batches


def identify_files(
    client: IdentityClient,
    pictures: Iterable[tuple[Path, Image]],
    claim: str | None,
    *,
    are_portraits: bool,
    as_json: bool,
) -> None:
    """Print who is in each picture or, with a `claim`, whether it is that person.

    A portrait that is refused has its line too. If all are refused, InvalidInputError is raised at the end.
    """
    refusals, answered, face_problem = [], 0, ""
    for batch in batches(pictures):
        answers: Sequence[Identification | Verification]
        if claim is None:
            answers = (client.identify_faces if are_portraits else client.identify)(batch.values())
        else:
            answers = (client.verify_faces if are_portraits else client.verify)(claim, batch.values())
        for index, file in enumerate(batch):
            answer = answers[index]
            if isinstance(answer, Identification):
                print_identification(file, answer, as_json)
            else:
                print_verification(file, claim or "", answer, as_json)
            if answer.refusal:
                refusals.append(f"{file} is refused: {answer.refusal}")
            answered += not answer.refusal
            face_problem = answer.face_problem or face_problem
    if face_problem:
        say(f"The answers go by the clothes alone: {face_problem}")
    if refusals and not answered:
        raise InvalidInputError(refusals[0] + (", and so is every other portrait" if refusals[1:] else ""))
