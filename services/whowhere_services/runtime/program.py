"""Sets up the process and reports errors, for both the `whowhere` command and a service.

This module imports nothing heavy, because the libraries read their environment variables as they load.
"""

import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from whowhere_services.common.printable import printable

# These variables are set unless the user has set them.
_ENVIRONMENT = {
    # Each library gets one thread, because its idle worker threads would busy-wait and use the CPU.
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    # glibc keeps this many spare bytes on the heap. Otherwise it would return each image's memory to the
    # kernel, and the next image would cause page faults.
    "MALLOC_TOP_PAD_": str(16 * 2**20),
    # Each thread would otherwise keep a heap of its own. glibc reads both variables only as a process starts,
    # so they apply to the services that this process starts.
    "MALLOC_ARENA_MAX": "2",
    # ONNX Runtime would report its use to its maker.
    "ORT_DISABLE_TELEMETRY": "1",
    # The logs of native libraries would bury the program's own error message.
    "GRPC_VERBOSITY": "NONE",
    "OPENCV_LOG_LEVEL": "SILENT",
    "OPENCV_FFMPEG_LOGLEVEL": "-8",
}

# The [all] extra has every other package.
_HOW_TO_INSTALL = {
    "torch": "install whowhere with its [train] extra",
    "cyclonedds": (
        "install whowhere with its [ros] extra. On ARM Linux and on Python 3.14, first build Cyclone DDS and "
        "set CYCLONEDDS_HOME, as docs/reference/ros.md says"
    ),
}


def run_as_program(work: Callable[[], object]) -> None:
    """Run `work`, which does its own heavy imports. An expected failure ends the program with one line."""
    os.environ.update(_ENVIRONMENT | os.environ)
    # A name or a path that the terminal cannot encode must not end a command.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        work()
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        advice = _HOW_TO_INSTALL.get(package, "install whowhere with its [all] extra")
        _fail(f"this needs {package}; {advice}")
    except Exception as error:
        # The SDK is imported only now. It loads gRPC and NumPy, which `--help` does not need.
        from whowhere.errors import WhowhereError

        if isinstance(error, WhowhereError):
            _fail(str(error))
        raise
    finally:
        # Python would otherwise search every object for cycles as it exits, which takes tens of milliseconds.
        gc.freeze()


@contextmanager
def loading_code() -> Iterator[None]:
    """Keep the garbage collector away from what the block imports, now and later.

    Modules live as long as the process. Searching them for cycles slows the start, and stalls a running
    service at each full collection. Whatever exists at the block's end is never collected as a cycle, so a
    service must read no personal data before it.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _fail(cause: str) -> NoReturn:
    sys.exit(f"whowhere: {printable(cause)}")
