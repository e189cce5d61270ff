"""A real Gitea, used only through the tools that are imported from its own document."""

import json
import re

import httpx
import pytest

from harness.gateway import run_command
from harness.gitea import USER, run_gitea

pytestmark = pytest.mark.loopback_only


@pytest.fixture
def settings():
    return {"egress.allow_http": True}


def test_its_tools_create_a_repository_file_issues_and_page_through_them(gateway, tmp_path):
    def call(tool, *flags, **arguments):
        return json.loads(gateway.command("call", tool, json.dumps(arguments), "--json", *flags))

    with run_gitea(tmp_path) as gitea:
        document, tools = tmp_path / "gitea.json", tmp_path / "tools.yaml"
        document.write_text(httpx.get(f"{gitea.url}/swagger.v1.json", trust_env=False).text)
        options = ["--integration", "forge", "--base-url", f"{gitea.url}/api/v1"]
        tools.write_text(run_command("import", "openapi", document, *options))
        applied = gateway.command("apply", tools, env={"FORGE_API_KEY": f"token {gitea.token}"})

        assert f"FORGE_API_KEY goes to {gitea.url}\n" in applied
        paths = json.loads(document.read_text())["paths"]
        operations = sum(len(item) for item in paths.values())
        assert applied.count("+ tool ") >= 0.95 * operations > 400

        assert call("create_current_user_repo", name="shop", private=True)["status"] == 201
        repository = {"owner": USER, "repo": "shop"}
        titles = [f"Order {number} & more" for number in range(7)]
        for title in titles:
            issue = call("issue_create_issue", **repository, title=title, body="It is late.")
            assert (issue["status"], issue["result"]["title"]) == (201, title)

        pages, page = [], 1
        while page:
            listed = call("issue_list_issues", **repository, limit=3, page=page, labels=None)
            pages.append([issue["title"] for issue in listed["result"]])
            following = re.search(r'page=(\d+)[^>]*>; rel="next"', listed["headers"]["Link"])
            assert ("next page" in listed.get("notice", "")) == bool(following)
            page = following and int(following[1])
        assert [len(page) for page in pages] == [3, 3, 1]
        assert sorted(title for page in pages for title in page) == titles

        assert "<strong>" in call("render_markdown_raw", body="**late**")["result"]
        assert call("user_current_put_star", **repository)["status"] == 204
        assert call("repo_delete", "--yes", **repository)["status"] == 204
        assert call("user_current_list_repos")["result"] == []
