"""Runs the Python snippets of the README and the docs, both the present ones and those of the last release.

The snippets of a page form one program, starting at the first snippet that has an import. Snippets that can start Ray
form a second program, which runs under the offline wrapper.
"""

import importlib.util
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.offline_runner import run_offline

ROOT = Path(__file__).parents[1]
RELEASED_COMMIT = "f80625e"
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
IMPORT = re.compile(r"^(?:from|import) ([\w.]+)", re.MULTILINE)
STARTS_RAY = re.compile(r"\bray\.|import.*\bray\b|rllib|RayVectorEnv")
OPTIONAL_MODULES = {"dm_env", "envpool", "jax", "ray", "stable_baselines3", "tianshou", "torch", "torchrl"}


def run_git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=ROOT, encoding="utf-8", stderr=subprocess.PIPE)


def read_present_pages():
    paths = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    return {path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8") for path in paths}


def read_released_pages():
    """Returns the text of each released page by its path, or None if the git history is absent."""
    try:
        paths = run_git("ls-tree", "-r", "--name-only", RELEASED_COMMIT, "README.md", "docs").splitlines()
    except (FileNotFoundError, subprocess.CalledProcessError):
        return None
    return {path: run_git("show", f"{RELEASED_COMMIT}:{path}") for path in paths if path.endswith(".md")}


def extract_snippets(text, *, starts_ray):
    """Returns one program's snippets, padded with blank lines so that tracebacks have the page's line numbers."""
    snippets = []
    for match in SNIPPET.finditer(text):
        if snippets or IMPORT.search(match[1]):
            snippets.append("\n" * text.count("\n", 0, match.start(1)) + match[1])
    return [snippet for snippet in snippets if bool(STARTS_RAY.search(snippet)) == starts_ray]


def drop_common_suffix(released_snippets, present_snippets):
    """Returns `released_snippets` up to the last one that is not in `present_snippets`.

    An identical snippet before that one is kept, because it may define variables that a later snippet reads.
    """
    present_sources = {snippet.strip() for snippet in present_snippets}
    snippets = list(released_snippets)
    while snippets and snippets[-1].strip() in present_sources:
        snippets.pop()
    return snippets


def collect_programs(*, starts_ray):
    """Returns a pytest parameter set (page name, snippets) for each present program and each changed released one."""
    programs = {path: extract_snippets(text, starts_ray=starts_ray) for path, text in PRESENT_PAGES.items()}
    for path, text in (RELEASED_PAGES or {}).items():
        released_snippets = extract_snippets(text, starts_ray=starts_ray)
        programs[f"{RELEASED_COMMIT}:{path}"] = drop_common_suffix(released_snippets, programs.get(path, []))
    return [pytest.param(name, snippets, id=name) for name, snippets in programs.items() if snippets]


def find_missing_modules(*snippets):
    imported_modules = {module.partition(".")[0] for snippet in snippets for module in IMPORT.findall(snippet)}
    imported_modules |= {"dm_env" for snippet in snippets if "import dm_env" in snippet}
    return sorted(module for module in imported_modules & OPTIONAL_MODULES if not importlib.util.find_spec(module))


PRESENT_PAGES = read_present_pages()
RELEASED_PAGES = read_released_pages()


@pytest.mark.parametrize(("page_name", "snippets"), collect_programs(starts_ray=False))
def test_snippets_run(page_name, snippets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    namespace = {"__name__": "__main__"}
    for snippet in snippets:
        if not find_missing_modules(snippet):
            exec(compile(snippet, str(ROOT / page_name), "exec"), namespace)
    if missing_modules := find_missing_modules(*snippets):
        pytest.skip(f"ran all but the snippets that need {', '.join(missing_modules)}")


@pytest.mark.parametrize(("page_name", "snippets"), collect_programs(starts_ray=True))
def test_snippets_that_start_ray_run_offline(page_name, snippets, tmp_path):
    if missing_modules := find_missing_modules(*snippets):
        pytest.skip(f"{page_name} needs {', '.join(missing_modules)}")
    (tmp_path / "snippets.py").write_text("".join(snippets), encoding="utf-8")
    run_offline(["snippets.py"], cwd=tmp_path)


@pytest.mark.skipif(RELEASED_PAGES is None, reason=f"the git history does not contain {RELEASED_COMMIT}")
def test_released_snippets_are_extracted_from_git_history():
    assert extract_snippets(RELEASED_PAGES["README.md"], starts_ray=False)
    assert extract_snippets(RELEASED_PAGES["docs/ray.md"], starts_ray=True)


def test_only_identical_snippets_after_the_last_changed_one_are_dropped():
    present_snippets = ["a = 1", "b = a", "c = 3"]
    assert drop_common_suffix(["\na = 1", "d = a", "\nc = 3"], present_snippets) == ["\na = 1", "d = a"]
    assert drop_common_suffix(present_snippets, present_snippets) == []
