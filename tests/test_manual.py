"""Runs the blocks of README.md and docs/ whose fence reads ```sh test or ```python test.

A page's blocks run in order, in a scratch folder that holds a copy of examples/. Its Python blocks
share their variables.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from onnxc.ops import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"(?ms)^```(\w+) test\n(.*?)^```$", page.read_text("utf-8"))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_blocks_run(page, tmp_path, monkeypatch, request):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    variables = {"__name__": "__main__"}
    request.addfinalizer(lambda: registry.REGISTRY.pop("example.Roll", None))  # a page defines it
    for language, code in blocks(page):
        assert language in ("sh", "python")
        if language == "python":
            exec(compile(code, page.name, "exec"), variables)
        else:
            done = subprocess.run(["sh", "-ec", code], capture_output=True, text=True, timeout=600)
            assert done.returncode == 0, f"{code}\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text("utf-8"))
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
