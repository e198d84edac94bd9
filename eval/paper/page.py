"""A paper's ``report.html`` and ``claims.csv``: one table a claim, with the paper's figures beside ours."""

from collections.abc import Collection

import pandas as pd

from eval.paper.findings import Finding, finding
from eval.paper.folder import Folder
from eval.paper.plan import Claim, Paper, Row
from eval.report.page import write_page
from pairs.io.tables import write_table

PAGE, TABLE = "report.html", "claims.csv"


def write_paper(folder: Folder, paper: Paper, planned: Collection[str]) -> None:
    """Show every study that the folder holds. ``planned`` are those that this command has data for."""
    results, records = folder.results(), folder.records

    def found(claim: Claim, row: Row) -> Finding | None:
        if row.study not in results:
            return None
        return finding(row, results[row.study], records[row.study].metric or row.metric or claim.metric, claim.least)

    claims = [(claim, [(row, found(claim, row)) for row in claim.rows]) for claim in paper.claims]
    rows = [_flat(claim, row, records[row.study].images, one) for claim, own in claims for row, one in own if one]
    write_table(pd.DataFrame(rows), folder.out / TABLE)
    failed = {name: int((table["status"] == "failed").sum()) for name, table in results.items()}
    write_page(
        folder.out / PAGE, "paper.html", paper=paper, claims=claims, records=records, planned=planned, failed=failed
    )


def _flat(claim: Claim, row: Row, images: str, found: Finding) -> dict[str, object]:
    first, second = row.paper or (None, None)
    return {
        "claim": claim.title,
        "row": row.label,
        "data": images,
        "metric": found.metric,
        "paper_first": first,
        "paper_second": second,
        "first": round(found.first.mean, 2),
        "second": round(found.second.mean, 2),
        "gain": round(found.gain.mean, 2),
        "margin": None if found.gain.margin is None else round(found.gain.margin, 2),
        "seeds": found.gain.seeds,
        "verdict": found.verdict,
        "decides": row.decides,
    }
