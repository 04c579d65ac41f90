"""An unsupported numba, llvmlite or ale-py gives an error that names the installed and the supported version."""

import re
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import ale_py
import numba
import pytest

import vecatari
from vecatari.jit.dependencies import SUPPORTED_VERSIONS, require_supported_version


def test_the_supported_versions_are_those_of_pyproject():
    pyproject = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    requirements = dict(re.findall(r'"(llvmlite|numba|ale-py)([<>=][^"]*)"', pyproject))
    # The lower bound of ale-py is higher for the ALE engine than for the package.
    assert requirements == SUPPORTED_VERSIONS | {"ale-py": SUPPORTED_VERSIONS["ale-py"].replace("0.12.1", "0.8.1")}


@pytest.mark.parametrize("version", ["0.61.2", "0.69.0rc1", "1.0"])
def test_a_version_outside_the_range_is_rejected(monkeypatch, version):
    monkeypatch.setattr(numba, "__version__", version)
    with pytest.raises(ImportError, match=f"numba {version} is installed.*numba{SUPPORTED_VERSIONS['numba']}"):
        require_supported_version("numba")


@pytest.mark.parametrize("version", ["0.62.0", "0.68.2rc1", "0.68.1+12.gabcdef"])
def test_a_version_inside_the_range_is_accepted(monkeypatch, version):
    monkeypatch.setattr(numba, "__version__", version)
    assert require_supported_version("numba") is None


@pytest.mark.parametrize("package", ["numba", "llvmlite"])
def test_the_import_fails_before_it_calls_llvm(package):
    setup = f"import numba, llvmlite; {package}.__version__ = '0.44.0'; llvmlite.binding.initialize_native_target = 0"
    result = subprocess.run([sys.executable, "-c", f"{setup}; import vecatari"], capture_output=True, text=True)
    assert result.stderr.splitlines()[-1].startswith(f"ImportError: {package} 0.44.0 is installed")


def test_the_ale_engine_rejects_another_release(monkeypatch):
    monkeypatch.setattr(ale_py, "__version__", "0.13.0")
    with pytest.raises(ImportError, match=r"ale-py 0\.13\.0 is installed.*ale-py>=0\.12\.1,<0\.13"):
        vecatari.make("pong", engine="ale")


def test_an_unknown_snapshot_layout_reports_the_versions():
    envs = vecatari.make("pong", engine="ale")
    envs.reset(seed=0)
    instances = envs._batch.engine.instances
    original = instances[0]
    data = bytearray(original.cloneState(include_rng=True).serialize())
    tia_end = data.index(b"TIASound") - 4
    data[tia_end:tia_end] = struct.pack("<i", 1 << 20)
    struct.pack_into("<i", data, 24, struct.unpack_from("<i", data, 24)[0] + 4)  # The length of the chips' sections.
    instances[0] = SimpleNamespace(cloneState=lambda include_rng: SimpleNamespace(serialize=lambda: bytes(data)))
    with pytest.raises(RuntimeError, match=rf"snapshot layout\. ale-py {ale_py.__version__} is installed.*ale-py>="):
        envs.clone_state()
