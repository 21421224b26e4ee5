"""Downloads and builds the services' networks on this machine."""

from collections.abc import Callable, Iterable

from whowhere.errors import WhowhereError
from whowhere_services.runtime.models.registry import Model, models_of


def fetch(model: Model, say: Callable[[str], None]) -> None:
    """Download and build a model if its file is missing, and tell the user through `say`."""
    if not model.path.is_file():
        from whowhere_services.runtime.models import fetch as model_fetch

        say(f"Building {model.path} from {model.source.repository}, once.")
        model_fetch.fetch(model)


def prepare(services: Iterable[str], say: Callable[[str], None]) -> dict[str, str]:
    """Fetch the models of these services. Return the cause for each service whose model is still missing."""
    causes = {}
    for service in services:
        try:
            for model in models_of(service):
                fetch(model, say)
        except (WhowhereError, OSError) as error:
            causes[service] = str(error)
    return causes
