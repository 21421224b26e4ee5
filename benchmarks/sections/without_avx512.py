"""Repeats the comparison on a video as a CPU would run it that has AVX2, and neither AVX-512 nor VNNI.

onnxruntime has no setting for that, so `avx2_only.c` hides those features from every library at once.
"""

import multiprocessing
import os
import platform
import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest.mock import patch

from numpy._core._multiarray_umath import __cpu_features__

from sections.video import OURS, PEER, VIDEOS, Outcome, compare, comparison_table
from tables import SkippedError, Table

# The C library chooses its own routines before `avx2_only.c` is loaded, so it is told separately.
_C_LIBRARY_SETTING = "glibc.cpu.hwcaps=-AVX512F,-AVX512CD,-AVX512BW,-AVX512DQ,-AVX512VL"


def _compare_with_avx2(folder: Path) -> list[Outcome]:
    # NumPy asks the CPU in the same way as onnxruntime does, and shows the answer.
    if __cpu_features__["AVX512F"] or __cpu_features__["AVX512VNNI"]:
        raise SkippedError("this CPU or kernel cannot hide AVX-512: /proc/cpuinfo must list cpuid_fault")
    return compare(VIDEOS[0], folder, {OURS: 1, PEER: 1})


def measure(folder: Path) -> Iterator[Table]:
    if platform.machine() != "x86_64" or not shutil.which("cc"):
        raise SkippedError("it needs an x86-64 CPU and a C compiler")
    source, library = Path(__file__).parents[1] / "avx2_only.c", folder / "avx2_only.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, source], check=True)
    # A new process is needed, because this one's libraries have chosen their code already.
    with (
        patch.dict(os.environ, LD_PRELOAD=str(library), GLIBC_TUNABLES=_C_LIBRARY_SETTING),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        outcomes = process.submit(_compare_with_avx2, folder).result()
    yield comparison_table("without-avx512", outcomes)
