"""Runs the Python snippets of the README and the docs, both the present ones and those of the releases.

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
RELEASED_COMMITS = ("273da2b", "f80625e")
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
IMPORT = re.compile(r"^(?:from|import) ([\w.]+)", re.MULTILINE)
STARTS_RAY = re.compile(r"\bray\.|import.*\bray\b|rllib|RayVectorEnv")
OPTIONAL_MODULES = {"dm_env", "envpool", "jax", "ray", "stable_baselines3", "tianshou", "torch", "torchrl"}


def run_git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=ROOT, encoding="utf-8", stderr=subprocess.PIPE)


def read_present_pages():
    paths = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    return {path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8") for path in paths}


def read_released_pages(commit):
    """Returns the text of each page of `commit` by its name. Returns no pages if the git history is absent."""
    try:
        paths = run_git("ls-tree", "-r", "--name-only", commit, "README.md", "docs").splitlines()
    except (FileNotFoundError, subprocess.CalledProcessError):
        return {}
    return {f"{commit}:{path}": run_git("show", f"{commit}:{path}") for path in paths if path.endswith(".md")}


def extract_snippets(text, *, starts_ray):
    """Returns one program's snippets, padded with blank lines so that tracebacks have the page's line numbers."""
    snippets = []
    for match in SNIPPET.finditer(text):
        if snippets or IMPORT.search(match[1]):
            snippets.append("\n" * text.count("\n", 0, match.start(1)) + match[1])
    return [snippet for snippet in snippets if bool(STARTS_RAY.search(snippet)) == starts_ray]


def drop_common_suffix(snippets, collected_snippets):
    """Returns `snippets` up to the last one that is not in `collected_snippets`.

    An identical snippet before that one is kept, because it may define variables that a later snippet reads.
    """
    collected_sources = {snippet.strip() for snippet in collected_snippets}
    snippets = list(snippets)
    while snippets and snippets[-1].strip() in collected_sources:
        snippets.pop()
    return snippets


def collect_programs(*, starts_ray):
    """Returns a pytest parameter set (page name, snippets) for each program that has a snippet of its own."""
    parameter_sets, collected_snippets = [], []
    for name, text in (PRESENT_PAGES | RELEASED_PAGES).items():
        if snippets := drop_common_suffix(extract_snippets(text, starts_ray=starts_ray), collected_snippets):
            parameter_sets.append(pytest.param(name, snippets, id=name))
            collected_snippets += snippets
    return parameter_sets


def skip_if_missing(module_names):
    optional_modules = OPTIONAL_MODULES & {name.partition(".")[0] for name in module_names}
    if missing_modules := sorted(module for module in optional_modules if not importlib.util.find_spec(module)):
        pytest.skip(f"a snippet needs {', '.join(missing_modules)}")


PRESENT_PAGES = read_present_pages()
RELEASED_PAGES = {name: text for commit in RELEASED_COMMITS for name, text in read_released_pages(commit).items()}


@pytest.mark.parametrize(("page_name", "snippets"), collect_programs(starts_ray=False))
def test_snippets_run(page_name, snippets, tmp_path, monkeypatch):
    """A missing optional module skips the rest of the page, whose snippets may read that snippet's variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    namespace = {"__name__": "__main__"}
    try:
        for snippet in snippets:
            exec(compile(snippet, str(ROOT / page_name), "exec"), namespace)
    except ImportError as error:
        skip_if_missing(getattr(item, "name", None) or "" for item in (error, error.__cause__))
        raise


@pytest.mark.parametrize(("page_name", "snippets"), collect_programs(starts_ray=True))
def test_snippets_that_start_ray_run_offline(page_name, snippets, tmp_path):
    skip_if_missing(IMPORT.findall("".join(snippets)))
    (tmp_path / "snippets.py").write_text("".join(snippets), encoding="utf-8")
    run_offline(["snippets.py"], cwd=tmp_path)


@pytest.mark.skipif(not RELEASED_PAGES, reason="the git history does not contain the releases")
@pytest.mark.parametrize("commit", RELEASED_COMMITS)
def test_released_snippets_are_extracted_from_git_history(commit):
    assert extract_snippets(RELEASED_PAGES[f"{commit}:README.md"], starts_ray=False)
    assert extract_snippets(RELEASED_PAGES[f"{commit}:docs/ray.md"], starts_ray=True)


def test_only_identical_snippets_after_the_last_changed_one_are_dropped():
    present_snippets = ["a = 1", "b = a", "c = 3"]
    assert drop_common_suffix(["\na = 1", "d = a", "\nc = 3"], present_snippets) == ["\na = 1", "d = a"]
    assert drop_common_suffix(present_snippets, present_snippets) == []
