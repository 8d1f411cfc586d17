"""The selection of a vector build, against Linux, the compiler and emulated CPUs."""

import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import run_python

from fastrobust._kernels.runtime import cpu

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs Linux on x86-64"
)
FEATURES = {
    build: {name for bits in registers.values() for name in bits}
    for build, registers in cpu.REQUIRED_FEATURES.items()
}
# The compiler's macros whose names differ from Linux's. CRC32 is a part of SSE4.2.
MACRO_FEATURES = {
    "sse3": "pni", "bmi": "bmi1", "lzcnt": "abm", "lahf_sahf": "lahf_lm", "crc32": "sse4_2",
}  # fmt: skip
LIST_LOADED_BUILDS = """
import sys, fastrobust as fr
fr.fit(range(9), [1, 3, 2, 5, 4, 7, 6, 9, 8]).stderr
print(*{name.rpartition("_")[2] for name in sys.modules if "loops_" in name})
"""


@pytest.mark.parametrize("build", FEATURES)
def test_missing_features_equal_those_of_linux(build):
    flags = set(re.search(r"flags\s*:(.*)", Path("/proc/cpuinfo").read_text())[1].split())
    missing = set(cpu.list_missing_features(build))
    assert missing & FEATURES[build] == FEATURES[build] - flags
    assert (build in cpu.list_supported_builds()) == (FEATURES[build] <= flags)


def list_compiler_features(level):
    macros = subprocess.check_output(["cc", f"-march={level}", "-dM", "-E", "-"], input=b"")
    names = re.findall(r"#define __([A-Z]\w+)__ 1$", macros.decode(), re.M)
    return {MACRO_FEATURES.get(name, name) for name in map(str.lower, names)}


@pytest.mark.integration
def test_every_feature_that_the_compiler_may_use_is_checked():
    baseline, v3, v4 = map(list_compiler_features, ["x86-64", "x86-64-v3", "x86-64-v4"])
    assert v3 - baseline == FEATURES["avx2"] - {"cx16"}  # which has no macro of this form
    assert {name for name in v4 - v3 if name.startswith("avx")} == FEATURES["avx512"]


def test_only_the_selected_build_is_loaded():
    assert run_python(LIST_LOADED_BUILDS, FASTROBUST_SIMD="baseline").stdout == "baseline\n"


@pytest.mark.integration
@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")
@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("Haswell", "baseline avx2"),
        ("Haswell,-movbe", "baseline"),
        ("Haswell,-xsave", "baseline"),  # on which XGETBV is an illegal instruction
    ],
)
def test_an_emulated_cpu_gets_only_the_builds_that_it_can_run(model, expected):
    # The module alone, since importing the package takes many seconds under emulation.
    code = "import cpu; print(*cpu.list_supported_builds())"
    command = ["qemu-x86_64", "-cpu", model, sys.executable, "-S", "-c", code]
    output = subprocess.check_output(command, cwd=Path(cpu.__file__).parent, text=True)
    assert output.strip() == expected
