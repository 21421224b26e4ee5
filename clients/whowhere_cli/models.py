"""The work of `whowhere models`."""

import json
from collections.abc import Sequence

from whowhere.errors import InvalidInputError
from whowhere_services import NAMES
from whowhere_services.runtime.models.registry import models_of
from whowhere_tools.operations import fetch_models
from whowhere_tools.output.terminal import say


def fetch(services: Sequence[str] | None) -> None:
    if unknown := set(services or ()) - set(NAMES):
        raise InvalidInputError(f"{min(unknown)!r} is none of the services: {', '.join(NAMES)}")
    for service in services or NAMES:
        for model in models_of(service):
            fetch_models.fetch(model, say)
            print(model.path)


def show(as_json: bool) -> None:
    for service in NAMES:
        for model in models_of(service):
            facts = {
                "service": service,
                "model": model.name,
                "state": "ready" if model.path.is_file() else "missing",
                "source": model.source.repository,
                "licence": model.source.licence,
                "path": str(model.path),
            }
            print(json.dumps(facts) if as_json else "  ".join(f"{each:9}" for each in facts.values()))
