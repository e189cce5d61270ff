"""Follows docs/guide.md against a real Gitea. Run by `.ci/run test_importer`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from harness.gitea import USER, run_gitea

pytestmark = pytest.mark.loopback_only

ROOT = Path(__file__).resolve().parents[2]
GUIDE = (ROOT / "docs/guide.md").read_text()


@pytest.fixture
def settings():
    return {"egress.allow_http": True}


def block(language):
    return re.search(f"```{language}\n(.*?)```", GUIDE, re.DOTALL)[1]


def test_the_guide_ends_with_an_agent_that_reads_a_private_repository(console, gateway, tmp_path):
    with run_gitea(tmp_path) as gitea, httpx.Client(base_url=gitea.url, trust_env=False) as api:
        credential = f"token {gitea.token}"
        repository = {"name": "tea", "description": "Green tea.", "private": True}
        made = api.post(
            "/api/v1/user/repos", json=repository, headers={"Authorization": credential}
        )
        made.raise_for_status()
        (tmp_path / "gitea.json").write_bytes(api.get("/swagger.v1.json").content)

        console.follow("Tools")
        console.follow("Import OpenAPI")
        console.field("OpenAPI document").set_input_files(tmp_path / "gitea.json")
        console.fill({"Integration's name": "gitea"})
        console.press("Read the document")
        console.fill({"Search": "repo_search", "repo_search": True})
        console.press("Continue")
        console.fill({"Base URL": f"{gitea.url}/api/v1", "Key": credential})
        console.press("Import 1 tool")

        console.follow("repo_search")
        console.follow("Try")
        console.fill({"q": "tea"})
        console.press("Send a test")
        expect(console.code("Result")).to_contain_text("clone_url")
        console.follow("Edit")
        console.unfold("Fitting the answer")
        console.fill({"Fields to keep": block("text")})
        console.press("Try before saving")
        console.press("Send a test")
        found = {"data": [{"full_name": f"{USER}/tea", "description": "Green tea."}]}
        assert json.loads(console.code("Result").inner_text()) == found
        console.press("Save")
        console.expect_text("Recent calls")

        console.follow("Agents")
        console.follow("New agent")
        console.fill({"Agent's id": "helper"})
        console.press("Add repo_search")
        console.press("Save")
        console.expect_title("helper")

        env = {"TOOLGATE_URL": console.url, "TOOLGATE_KEY": gateway.key, "MODEL": "test"}
        env["PYTHONPATH"] = str(ROOT / "examples/frameworks")
        command = [sys.executable, "-c", block("python")]
        assert f"{USER}/tea" in subprocess.check_output(command, env=env, text=True, timeout=120)
