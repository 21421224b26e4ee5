"""Defines the settings that are common to the services which run a network."""

from pydantic import Field

from whowhere_services.runtime.models.registry import Device, OnnxRuntime
from whowhere_services.runtime.settings import ServiceSettings


class ModelSettings(ServiceSettings):
    """Adds the choice of device and threads to a service's settings."""

    device: Device = Field("auto", description="auto takes a GPU where onnxruntime has one.")
    threads: int = Field(1, ge=1, le=256, description="The cores that one run of the network may use.")

    @property
    def runtime(self) -> OnnxRuntime:
        return OnnxRuntime(self.device, self.threads)
