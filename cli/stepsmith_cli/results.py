"""A result, for people."""

from stepsmith.formats.result import Result
from stepsmith_cli.terminal import print_table, printable, say

EVALUATING = "testing φ and the baselines"


def print_result(result: Result) -> None:
    for table in result.tables:
        say(f"\n{table.title}:")
        print_table(table.headings, table.rows)
    say("")
    if result.calibration:
        say(result.calibration.summary)
    for caveat in result.caveats:
        say(printable(caveat))
    say(result.summary)
