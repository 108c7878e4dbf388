"""Each page's code runs in order. A `ts` block that ends in `// => TEXT` must print that text."""

import re
import tomllib
from pathlib import Path

import pytest
from deepagents.backends import FilesystemBackend

from jsrepl.runtime import ReplSession
from support.scripted import ScriptedModel, create_cell

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
LEADER = """
const scores = await Promise.all(["Ash", "Birch"].map((team) => tools.getScore({ team })));
scores.toSorted((a, b) => b.score - a.score)[0].team
"""


def get_score(team: str) -> dict:
    """Gives a team's score."""
    return {"team": team, "score": {"Ash": 71, "Birch": 94, "Cedar": 88}[team]}


def extract_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def parametrize_pages(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if extract_blocks(page, language)], ids=lambda p: p.stem
    )


@parametrize_pages("python")
def test_python_blocks_run_and_their_agents_answer(page, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("DEEPAGENTS_HOME", raising=False)
    monkeypatch.chdir(tmp_path)
    model = ScriptedModel(
        respond=lambda messages: create_cell(LEADER) if messages[-1].text == "Who leads?" else "Done."
    )
    names = {"model": model, "get_score": get_score}
    for block in extract_blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
        if agent := names.pop("agent", None):
            output = agent.invoke({"messages": "Hello"}, {"configurable": {"thread_id": "docs"}})
            assert output["messages"][-1].text == "Done."


@parametrize_pages("ts")
def test_typescript_blocks_give_their_stated_values(page, tmp_path):
    backend = FilesystemBackend(tmp_path, virtual_mode=True)
    with ReplSession(tools={"get_score": get_score}, backend=backend) as session:
        for block in extract_blocks(page, "ts"):
            result = session.eval(block)
            assert result.error is None, result.reply
            assert result.text == (block.partition("// => ")[2].strip() or "undefined")


@parametrize_pages("toml")
def test_toml_blocks_parse(page):
    assert all("interpreter" in tomllib.loads(block) for block in extract_blocks(page, "toml"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
