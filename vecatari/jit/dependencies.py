"""Checks the versions of the packages whose internals vecatari uses. A test compares them with pyproject.toml."""

import importlib
import operator
import re

SUPPORTED_VERSIONS = {"llvmlite": ">=0.50", "numba": ">=0.68,<0.69", "ale-py": ">=0.12.1,<0.13"}

_COMPARISONS = {">=": operator.ge, "<": operator.lt}


def require_supported_version(package: str) -> None:
    """Raises ImportError if the imported version of `package` is outside `SUPPORTED_VERSIONS`."""
    installed = _parse_version(_get_version(package))
    for comparison, bound in re.findall(r"(>=|<)([\d.]+)", SUPPORTED_VERSIONS[package]):
        if not _COMPARISONS[comparison](installed, _parse_version(bound)):
            raise ImportError(format_version_advice(package))


def format_version_advice(package: str) -> str:
    requirement = package + SUPPORTED_VERSIONS[package]
    installed = f"{package} {_get_version(package)} is installed"
    return f'{installed}, and vecatari supports the releases {requirement}: run pip install "{requirement}"'


def _get_version(package: str) -> str:
    return importlib.import_module(package.replace("-", "_")).__version__


def _parse_version(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


# At import, because `vecatari.jit` calls into both packages as soon as it is imported.
require_supported_version("llvmlite")
require_supported_version("numba")
