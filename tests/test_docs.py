"""The docs' commands and snippets run as they stand, and their links and lists are whole."""

import importlib.util
import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import stepsmith
from stepsmith.data.models.layers import LAYERS
from stepsmith.data.models.operations import OPERATIONS
from stepsmith.data.tables.built_in import stores
from stepsmith.jobs.parsing import parse_spec
from stepsmith.jobs.sweep import parse_sweep
from stepsmith.resources.base import Resources
from stepsmith_cli.main import app
from stepsmith_shared.settings import Settings
from tests.support.images import class_files, encoded, names, picture, written, zipped
from tests.support.service import environment, service

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
TEXT = "".join(page.read_text("utf-8") for page in PAGES.values())


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with service(environment(tmp_path_factory.mktemp("service"))) as running:
        yield str(running.http.base_url)


@pytest.fixture
def shell(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STEPSMITH_URL", url)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def shell(script):
        script = script.replace("localhost:8000", url.removeprefix("http://"))
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return shell


def test_three_commands_lead_from_a_zip_to_a_prediction(shell, tmp_path, capsys):
    (tmp_path / "photos").write_bytes(zipped(class_files(names(3), 10)))
    examples = {f"few/{label}/1.jpg": encoded(picture(label, 0)) for label in ("elm", "yew")}
    written(tmp_path, examples | {"new.png": encoded(picture("yew", 0))})
    (commands,) = blocks("few-shot.md", "sh")
    assert commands in blocks("README.md", "sh")
    assert shell(commands).splitlines()[-1].startswith("new.png\tyew\t")
    exec(*blocks("few-shot.md", "python"), {})
    assert capsys.readouterr().out.startswith("['yew']")


def test_three_commands_lead_from_a_table_to_predictions(shell, tmp_path, capsys):
    table = stores()
    header, *rows = (",".join(map(str, row)) for row in [table, *zip(*table.values(), strict=True)])
    for name, chosen in {"sales": rows[52:], "few": rows[:10], "new": rows[10:12]}.items():
        (tmp_path / f"{name}.csv").write_text("\n".join([header, *chosen]))
    (commands,) = blocks("tables.md", "sh")
    assert commands in blocks("README.md", "sh")
    shell(commands.replace("--wait", "--wait --set outer.steps=150"))
    _, *predicted = (x.split(",") for x in (tmp_path / "predicted.csv").read_text().splitlines())
    assert [float(x[-1]) for x in predicted] == pytest.approx(
        [float(x[-2]) for x in predicted], 0.3
    )
    exec(*blocks("tables.md", "python"), {})
    assert "on 100 new groups" in capsys.readouterr().out
    assert (tmp_path / "store.keras").exists()


def test_the_readmes_calls_with_curl(shell, tmp_path):
    (calls,) = [block for block in blocks("README.md", "sh") if "curl" in block]
    assert '"status":"succeeded"' in shell(calls)
    assert stepsmith.load(tmp_path / "phi.safetensors").spec.task.kind == "few_shot"


def test_the_command_lines_page(shell, tmp_path):
    printed = shell("".join(blocks("cli.md", "sh")))
    assert all(part in printed for part in ("tuned Adam", "on validation"))
    assert len((tmp_path / "curves.csv").read_text().splitlines()) == 51


def test_the_clients_page(shell, capsys):
    exec(*blocks("client.md", "python"), {})
    assert "φ reaches" in capsys.readouterr().out


def test_the_guide_to_own_models_uploads_one_and_lists_all_that_is_allowed(shell, capsys):
    exec(blocks("own-model.md", "python")[0], {})
    assert "'kind': 'keras'" in capsys.readouterr().out
    listed = set(re.findall(r"`(\w+)`", PAGES["own-model.md"].read_text("utf-8")))
    assert {re.sub("[23]D", "1D", name) for name in LAYERS} | set(OPERATIONS) <= listed


def test_the_library_guide_runs_from_top_to_bottom(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("library.md", "python")), names := {})
    assert names["classifier"].classes == [0, 1, 2, 3, 4]
    assert (tmp_path / "model.keras").exists()


def test_the_optimizer_guide(shell, capsys):
    in_keras, in_torch, *_, own_family = blocks("optimizer.md", "python")
    exec(in_keras, names := {})
    first, *_, last = names["model"].history.history["loss"]
    assert last < first / 2
    exec(*blocks("README.md", "python"), names)
    assert names["model"].optimizer.total_steps == 1000
    exec(own_family, {})
    assert "tuned Adam" in capsys.readouterr().out
    smaller = "outer.steps=1", "task.networks=[mlp]", "task.workloads=1", "evaluation.baselines=[]"
    (command,) = blocks("optimizer.md", "sh")
    assert "ten times" in shell(command.strip() + "".join(f" --set '{each}'" for each in smaller))
    if importlib.util.find_spec("torch") is None:
        pytest.skip("needs PyTorch: make .venv/.torch")
    subprocess.run([sys.executable, "-c", in_torch], check=True)


def test_the_specs_in_the_docs_are_accepted():
    specs = [
        *map(json.loads, blocks("spec.md", "json")),
        *map(YAML(typ="safe").load, blocks("spec.md", "yaml")),
    ]
    assert len(list(map(parse_spec, specs))) == 4
    assert len(parse_sweep(blocks("api.md", "json")[0].encode(), Resources())[1]) == 12


def test_the_spec_reference_is_what_the_models_give():
    reference = runpy.run_path(ROOT / "docs" / "write_spec_reference.py")["reference"]
    assert PAGES["spec-reference.md"].read_text("utf-8") == reference()


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_every_setting_command_and_call_is_documented(http):
    wanted = [f"`STEPSMITH_{name.upper()}" for name in Settings.model_fields]
    wanted += [f"`stepsmith {each.callback.__name__}" for each in app.registered_commands]
    for path, calls in http.get("/openapi.json").json()["paths"].items():
        wanted += [f"`{method.upper()} {re.sub('{[a-z]+_id}', '{id}', path)}" for method in calls]
    assert [each for each in wanted if not re.search(re.escape(each) + "[` ?]", TEXT)] == []


@pytest.mark.parametrize("page", sorted(PAGES))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text("utf-8")
    ):
        target = PAGES[page].parent / path if path else PAGES[page]
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]
