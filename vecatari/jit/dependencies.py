"""Checks the versions of the packages whose internals vecatari uses. A test compares them with pyproject.toml."""

import importlib

from packaging.specifiers import SpecifierSet

SUPPORTED_VERSIONS = {"llvmlite": ">=0.45", "numba": ">=0.62,<0.69", "ale-py": ">=0.12.1,<0.13"}


def require_supported_version(package: str) -> None:
    """Raises ImportError if the imported version of `package` is outside `SUPPORTED_VERSIONS`."""
    if not SpecifierSet(SUPPORTED_VERSIONS[package]).contains(_get_version(package), prereleases=True):
        raise ImportError(format_version_advice(package))


def format_version_advice(package: str) -> str:
    requirement = package + SUPPORTED_VERSIONS[package]
    installed = f"{package} {_get_version(package)} is installed"
    return f'{installed}, and vecatari supports the releases {requirement}: run pip install "{requirement}"'


def _get_version(package: str) -> str:
    return importlib.import_module(package.replace("-", "_")).__version__


# At import, because `vecatari.jit` calls into both packages as soon as it is imported.
require_supported_version("llvmlite")
require_supported_version("numba")
