"""Which Pythons and systems are supported, and what the others are told."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

from tests.support.servers import program

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
LOCK = tomllib.loads((ROOT / "uv.lock").read_text("utf-8"))
ALLOWED = SpecifierSet(PROJECT["project"]["requires-python"])
VERSIONS = [f"3.{minor}" for minor in range(9, 17)]


@pytest.fixture
def make(tmp_path):
    """Runs `make install` where the only Pythons are stand-ins, which note what they were asked."""
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("Makefile", "pyproject.toml", "uv.lock"):
        shutil.copy(ROOT / name, tmp_path)
    (folder := tmp_path / "bin").mkdir()
    (folder / "sh").symlink_to(program("sh"))

    def script(path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)

    def make(pythons, *arguments, system="Linux", machine="x86_64"):
        script(folder / "uname", f'[ "$1" = -s ] && echo {system} || echo {machine}')
        for name, build in pythons.items():
            version, _, built_for = build.partition(" ")
            answer = f"{version.replace('.', ' ')} {built_for or machine}"
            asked = f'echo "asked: {name} $*"; exit 1'
            script(folder / name, f'if [ "$1" = -c ]; then echo {answer}; else {asked}; fi')
        command = [program("make"), "--silent", "install", *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env={"PATH": str(folder)}, capture_output=True, text=True
        )
        return (done.stdout + done.stderr).splitlines()[0]

    return make


@pytest.mark.parametrize("version", VERSIONS)
def test_make_takes_just_the_pythons_that_the_project_allows(make, version):
    said = make({"python3": version})
    if version in ALLOWED:
        assert said == "asked: python3 -m venv .venv"
    else:
        assert said.startswith("stepsmith: install Python")
        assert [each for each in VERSIONS if each in said] == list(ALLOWED.filter(VERSIONS))


def test_make_passes_over_a_default_python_that_is_too_new(make):
    pythons = {"python3": "3.14", "python3.14": "3.14", "python3.12": "3.12", "python3.11": "3.11"}
    assert make(pythons) == "asked: python3.12 -m venv .venv"


def test_a_python_that_is_named_is_used_or_refused(make):
    pythons = {"python3": "3.12", "mine": "3.11", "new": "3.14"}
    assert make(pythons, "PYTHON=mine") == "asked: mine -m venv .venv"
    assert "PYTHON=new is not Python 3.11" in make(pythons, "PYTHON=new")


def test_an_environment_that_the_wrong_python_made_is_named(make):
    assert "delete it" in make({"python3": "3.12", "../.venv/bin/python": "3.14"})


def test_an_intel_mac_is_refused_and_apple_silicon_passes_over_an_intel_python(make):
    pythons = {"python3": "3.12 x86_64", "python3.11": "3.11"}
    assert "no wheels for Intel Macs" in make(pythons, system="Darwin")
    assert make(pythons, system="Darwin", machine="arm64") == "asked: python3.11 -m venv .venv"


@pytest.mark.parametrize("system", ["linux.x86_64", "linux.aarch64", "macosx.arm64"])
@pytest.mark.parametrize("name", ["tensorflow", "h5py"])
def test_the_lock_has_wheels_for_every_python_that_is_allowed(name, system):
    (package,) = [each for each in LOCK["package"] if each["name"] == name]
    files = [wheel["url"].rpartition("/")[2] for wheel in package["wheels"]]
    tags = [tag for file in files for tag in parse_wheel_filename(file)[3]]
    pythons = {tag.abi for tag in tags if all(part in tag.platform for part in system.split("."))}
    assert {f"cp{version.replace('.', '')}" for version in ALLOWED.filter(VERSIONS)} <= pythons


def test_the_two_extras_that_bring_cudnn_cannot_be_installed_together():
    def export(*extras):
        command = [sys.executable, "-m", "uv", "export", "--frozen", "--offline", "--no-cache"]
        command += ["--no-hashes", *(f"--extra={extra}" for extra in extras)]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    pytest.importorskip("uv")
    for extra in ("gpu", "torch"):
        assert export(extra).stdout.count("\nnvidia-cudnn-") == 1
    assert "incompatible" in export("gpu", "torch").stderr


@pytest.mark.parametrize("command", ["serve", "api", "worker", "demo"])
def test_on_windows_the_service_names_wsl_before_it_imports_anything(command, tmp_path):
    script = """
import sys
import types
from stepsmith_cli import platforms
from stepsmith_cli.main import main
platforms.sys = types.SimpleNamespace(platform="win32")  # the standard library must not be misled
sys.modules |= dict.fromkeys(["stepsmith_api", "stepsmith_worker", "stepsmith_cli.service"])
main()
"""
    done = subprocess.run(
        [sys.executable, "-c", script, command], cwd=tmp_path, capture_output=True, text=True
    )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert f"`stepsmith {command}` needs Linux or macOS" in line
    assert "WSL" in line
