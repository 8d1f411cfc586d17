"""The Markdown pages, and the site that is built from them, the examples and the docstrings."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from public_names import list_public_objects

pytestmark = pytest.mark.integration
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def run_python(working_directory, *arguments):
    environment = os.environ | {"MPLBACKEND": "agg"}
    command = [sys.executable, "-W", "error::UserWarning", *arguments]
    process = subprocess.run(
        command, cwd=working_directory, env=environment, capture_output=True, encoding="utf-8"
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def list_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if list_code_blocks(page, "python")], ids=lambda path: path.stem
)
def test_code_runs_and_prints_the_text_blocks(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("".join(list_code_blocks(page, "python")), "utf-8")
    output = re.sub(r" +\n", "\n", run_python(tmp_path, script))
    for expected in list_code_blocks(page, "text"):
        assert expected in output


def test_link_targets_exist():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


def test_readme_lists_every_page():
    listed = set(re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", PAGES[0].read_text("utf-8"), re.M))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")} - {"index.md", "changelog.md"}


def test_site_builds_with_every_example_and_public_name(tmp_path):
    # The build writes beside its sources, and does not rerun an example whose output it finds.
    generated = shutil.ignore_patterns("api", "gallery")
    for path in ROOT.iterdir():
        if path.name in ("docs", "examples"):
            shutil.copytree(path, tmp_path / path.name, ignore=generated)
        elif path.is_file():  # Sphinx would resolve a link, and leave the copy
            shutil.copy(path, tmp_path)
        else:
            (tmp_path / path.name).symlink_to(path)
    run_python(tmp_path, "-m", "sphinx", "--fail-on-warning", "--quiet", "docs", "site")

    for script in ROOT.glob("examples/*.py"):
        page = (tmp_path / "site" / "gallery" / f"{script.stem}.html").read_text("utf-8")
        assert "sphx-glr-script-out" in page or "sphx-glr-single-img" in page, script.name
    pages = "".join(page.read_text("utf-8") for page in tmp_path.glob("site/api/*.html"))
    documented = set(re.findall(r'<dt class="sig[^"]*" id="([\w.]+)"', pages))
    assert list_public_objects().keys() - documented == set()
