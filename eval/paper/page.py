"""A paper's ``report.html`` and ``claims.csv``: one table a claim, with the paper's figures beside ours."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from eval.paper.findings import Finding, finding
from eval.paper.plan import Claim, Paper, Row
from eval.report.page import write_page
from eval.study.plan import Plan
from pairs.io.tables import printable, write_table

PAGE, TABLE = "report.html", "claims.csv"


def write_paper(
    out: Path, paper: Paper, given: Mapping[str, Path], plans: Mapping[str, Plan], results: Mapping[str, pd.DataFrame]
) -> None:
    """``plans`` are those of the studies that have data, and ``results`` of those that have run."""

    def images(study: str) -> str:
        data = paper.studies[study].data
        if data in given:
            return printable(given[data].name)
        return f"rendered {paper.data[data].stand_in}" if study in plans else ""

    claims = [
        (
            claim,
            [(row, finding(claim, row, results[row.study]) if row.study in results else None) for row in claim.rows],
        )
        for claim in paper.claims
    ]
    rows = [_flat(claim, row, images(row.study), found) for claim, own in claims for row, found in own if found]
    write_table(pd.DataFrame(rows), out / TABLE)
    failed = {name: int((table["status"] == "failed").sum()) for name, table in results.items()}
    write_page(out / PAGE, "paper.html", paper=paper, claims=claims, images=images, plans=plans, failed=failed)


def _flat(claim: Claim, row: Row, images: str, found: Finding) -> dict[str, object]:
    first, second = row.paper or (None, None)
    return {
        "claim": claim.title,
        "row": row.label,
        "data": images,
        "metric": row.metric or claim.metric,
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
