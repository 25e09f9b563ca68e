"""A study's index: what was removed from whom, as a page and as a table."""

import csv
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ._files import write_whole

if TYPE_CHECKING:
    from ._study_recording import Outcome, Plan

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark; }}
body {{ max-width: 1320px; margin: auto; padding: 20px; font: 14px/1.45 system-ui, sans-serif; }}
table {{ width: 100%; border-collapse: collapse; }}
th, td {{ padding: 6px 10px; border-top: 1px solid #8884; text-align: left; vertical-align: top; }}
td {{ overflow-wrap: anywhere; }}
td:first-child {{ min-width: 22em; }}
ul {{ margin: 0; padding-left: 16px; }}
.failed {{ background: #c4433c22; }}
</style>
</head>
<body>
<h1>{title}</h1>
<p>{summary}</p>
<table>
<tr><th>Recording<th>Sources<th>Removed<th>Bad channels<th>Warnings
{rows}
</table>
</body>
</html>
"""


def _cell(value: object) -> object:
    """A spreadsheet must not take text for a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return "n/a" if value is None or value == "" else value


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    text = io.StringIO()
    table = csv.writer(text, delimiter="\t", lineterminator="\n")
    table.writerow(rows[0])
    table.writerows(map(_cell, row.values()) for row in rows)
    write_whole(path, _printable(text.getvalue()))


def _printable(text: str) -> str:
    """A file's name need not be UTF-8."""
    return text.encode(errors="replace").decode()


def _list(items: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li>{item}' for item in items)}</ul>" if items else "none"


def _row(outcome: "Outcome") -> str:
    name = escape(Path(outcome.recording).name)
    if outcome.error is not None:
        return (
            f'<tr class="failed"><td>{name}<td colspan="4"><b>Failed.</b> {escape(outcome.error)}'
        )
    removed = [
        f"<b>{escape(item['label'])}</b> {item['confidence']:.2f}, source {item['source']}: "
        + escape(item["reason"])
        for item in outcome.removed
    ]
    warnings = _list([escape(warning) for warning in outcome.warnings])
    if outcome.warnings:
        warnings = f"<details><summary>{len(outcome.warnings)}</summary>{warnings}</details>"
    link = quote(outcome.files["report"], errors="surrogateescape")
    return (
        f'<tr><td><a href="{link}">{name}</a><td>{outcome.sources}<td>{_list(removed)}'
        f"<td>{escape(', '.join(outcome.bad_channels)) or 'none'}<td>{warnings}"
    )


def write_index(folder: Path, title: str, plan: "Plan", outcomes: Sequence["Outcome"]) -> None:
    failed = sum(outcome.error is not None for outcome in outcomes)
    totals = Counter(item["label"] for outcome in outcomes for item in outcome.removed)
    summary = (
        f"Recordings cleaned: {len(outcomes) - failed}. Failed: {failed}. Sources removed"
        f"{' where active' if plan.when == 'active' else ''}: "
        f"{', '.join(f'{totals[name]} {name}' for name in plan.remove) or 'none'}. "
        "The labels are automatic; each name opens its report."
    )
    rows = "\n".join(map(_row, outcomes))
    page = _PAGE.format(title=escape(title), summary=escape(summary), rows=rows)
    write_whole(folder / "index.html", _printable(page))
    table = [
        {"recording": outcome.recording, "status": "failed" if outcome.error else "cleaned"}
        | {"sources": outcome.sources, "bad_channels": ",".join(outcome.bad_channels)}
        | {
            name: ",".join(str(item["source"]) for item in outcome.removed if item["label"] == name)
            for name in plan.remove
        }
        | {"error": outcome.error and " ".join(outcome.error.split())}
        for outcome in outcomes
    ]
    write_table(folder / "recordings.tsv", table)
