"""The `whowhere` command. Every expected failure ends here, as one line."""

import os
import signal
import sys
from typing import NoReturn

from whowhere_tools.output.printable import printable

# Read once, as the libraries load. Idle worker threads spin, and native logs would bury our one line.
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    # glibc would hand each frame's memory back to the kernel, and fault it in again for the next.
    "MALLOC_TOP_PAD_": str(16 * 2**20),
    # ONNX Runtime would report its use to its maker.
    "ORT_DISABLE_TELEMETRY": "1",
    "GRPC_VERBOSITY": "NONE",
    "OPENCV_LOG_LEVEL": "SILENT",
    "OPENCV_FFMPEG_LOGLEVEL": "-8",
}


def _fail(cause: str) -> NoReturn:
    sys.exit(f"whowhere: {printable(cause)}")


def main() -> None:
    os.environ.update(_ENVIRONMENT | os.environ)
    # A name or a path that the terminal cannot encode must not end a command.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        from whowhere_cli import command

        command()(prog_name="whowhere")
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except ModuleNotFoundError as error:
        _fail(f"this needs {error.name}; install whowhere with its [all] extra")
    except Exception as error:
        # Imported only now: it brings gRPC and NumPy, which `--help` does without.
        from whowhere.errors import WhowhereError

        if isinstance(error, WhowhereError):
            _fail(str(error))
        raise


if __name__ == "__main__":
    main()
