import re
from pathlib import Path

from stepsmith.spec import JobSpec
from stepsmith_shared.settings import Settings

DOCS = Path(__file__).parents[1] / "docs"


def test_the_library_guide_runs_from_top_to_bottom(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "library.md").read_text("utf-8"), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    assert names["classifier"].classes == [0, 1, 2, 3, 4]
    assert (tmp_path / "model.keras").exists()


def test_every_spec_field_and_setting_is_documented():
    text = "".join(path.read_text("utf-8") for path in DOCS.glob("*.md"))
    schema = JobSpec.model_json_schema()
    fields = {name for model in [schema, *schema["$defs"].values()] for name in model["properties"]}
    settings = {f"STEPSMITH_{name.upper()}" for name in Settings.model_fields}
    assert (fields | settings) - set(re.findall(r"\w+", text)) == set()
