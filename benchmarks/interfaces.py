"""Time each feature through the library, the command line and HTTP, on small and large inputs.

    python benchmarks/interfaces.py [--only TEXT]

Jobs take two outer steps, so what is timed is all that surrounds the training.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import httpx
from interface_parts.cases import CASES, Case
from interface_parts.ways import CommandLine, Http, Library
from support.local_service import local_service
from support.markdown import print_table
from support.tiny import Parser

from stepsmith.backbones.download import checked_content

FEATURES = ["Upload", "First point", "Evaluation", "Download", "`adapt`", "`adapt` and `predict`"]
_TINY_JOB = {"method": {"inner_steps": 1}, "evaluation": {"tasks": 2, "baselines": []}}


def figure(seconds: float | None) -> str:
    return "–" if seconds is None else f"{seconds:.{2 if seconds < 1 else 1}f}"


def cells(case: Case, folder: Path, http: Http, others: list[Library | CommandLine]) -> list[str]:
    over_http = dict(http.times(case))
    found = [*(dict(each.times(case, folder / "phi", http.job)) for each in others), over_http]
    return [
        " / ".join(map(figure, times)) if any(times := [x.get(name) for x in found]) else ""
        for name in FEATURES
    ]


def main(only: str, tiny: bool) -> None:
    names = [name for name in CASES if only in name]
    if any("photographs" in name for name in names):
        checked_content("dinov2-small")  # Its download is not timed.
    began = time.perf_counter()
    with local_service() as (url, _), httpx.Client(base_url=url, timeout=None) as client:
        while not client.get("/workers").json()["items"]:
            time.sleep(0.05)
        serving = time.perf_counter() - began
        env = os.environ | {"STEPSMITH_URL": url}
        others = [Library(env), CommandLine(env)]
        print("Start-up:", " / ".join(map(figure, [*(x.start_up() for x in others), serving])))

        def rows() -> Iterator[list[str]]:
            for name in names:
                with tempfile.TemporaryDirectory() as folder:
                    case = CASES[name](Path(folder))
                    case = case._replace(spec=case.spec | _TINY_JOB) if tiny else case
                    yield [name, *cells(case, Path(folder), Http(client), others)]

        print_table("Seconds, as library / command line / HTTP", ["Input", *FEATURES], rows())


if __name__ == "__main__":
    parser = Parser(__doc__, ["--only", "400 drawings"])
    parser.add_argument("--only", default="", help="the inputs whose names hold this")
    main(**vars(parser.options()))
