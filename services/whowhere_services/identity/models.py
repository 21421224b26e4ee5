"""The networks that the identity service loads."""

from whowhere_services.runtime.models import Model

MODELS: tuple[Model, ...] = ()
