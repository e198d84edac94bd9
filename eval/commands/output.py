"""How commands print their results."""

import json
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pairs.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from discnn.run import Run

# Plain output gives the first few of these that a run has.
_MOST_SHOWN = 6
_HEADLINES = {
    "object_accuracy": "top-1 accuracy of the object",
    "orientation_within_20": "the right object, and its orientation within 20 degrees",
    "seen_geomean": "geometric mean of category and pose accuracy, on seen combinations",
    "unseen_geomean": "the same, on combinations that were not trained on",
    "harmonic_mean": "of those two",
    "category_accuracy": "top-1 accuracy of the category",
    "recall_at_1": "the nearest other image shows the same object",
    "recall_at_1_far": "the same, among views 60 degrees or more away",
    "recall_at_1_other_sequence": "the same, among other sequences",
    "retrieval_map": "mean average precision of finding the object's other views",
    "viewpoint_error_degrees": "mean error of the predicted viewpoint",
    "rotation_error_degrees": "mean error of the rotation between two views",
    "transformation_accuracy": "top-1 accuracy of the camera's move between two views",
    "probe_category_from_identity": "top-1 accuracy of a linear probe on the identity embedding",
    "category_specialization": "how selective to category and invariant to pose the category neurons are",
    "pose_specialization": "how selective to pose and invariant to category the pose neurons are",
}


def show(values: Mapping[str, object], as_json: bool = False) -> None:
    if as_json:
        print(json.dumps(values, indent=2))
        return
    width = max(map(len, values), default=0)
    for name, value in values.items():
        if isinstance(value, list):
            lines = (", ".join(f"{k} {v}" for k, v in one.items()) if isinstance(one, dict) else one for one in value)
            print(f"{name:{width}}  {len(value)}", *lines, sep="\n- ")
        else:
            print(f"{name:{width}}  {round(value, 4) if isinstance(value, float) else value}")


def print_words(*words: str) -> None:
    """One line of an answer. A line break or an escape code in a user's text is shown, and not obeyed."""
    line = "  ".join(filter(None, words)).encode(errors="backslashreplace").decode()
    print(re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], line))


def fields_text(answer: Mapping[str, Any]) -> str:
    return "  ".join(f"{header}: {value}" for header, value in (answer.get("fields") or {}).items())


def pose_text(answer: Mapping[str, Any]) -> str:
    """Where the mesh's origin is, in the camera's frame and the mesh's units."""
    if not answer.get("pose"):
        return ""
    position = " ".join(f"{row[3]:.5g}" for row in answer["pose"][:3])
    return f"position {position} (pose confidence {answer['pose_confidence']:.0%})"


def check_tables(as_json: bool, as_csv: bool, xlsx: Path | None) -> None:
    if as_json and as_csv:
        raise InputError("--json and --csv both print the result. Keep one.")
    if xlsx:
        from eval.gallery.answer_tables import check_workbook

        check_workbook(xlsx)


def write_tables(table: "pd.DataFrame", as_csv: bool, xlsx: Path | None) -> None:
    from eval.gallery.answer_tables import csv_bytes, write_workbook

    if as_csv:
        sys.stdout.buffer.write(csv_bytes(table))  # as bytes, whatever the console's encoding and line ends are
    if xlsx:
        write_workbook(xlsx, table)


def for_people(values: Mapping[str, object]) -> dict[str, object]:
    """A gallery's scores under plainer names, without those that are empty."""
    names = {"strangers": "of_unknown_objects"}
    return {names.get(key, key): value for key, value in values.items() if value not in (None, [])}


def show_scores(metrics: Mapping[str, float], as_json: bool = False, rest: str = "add --json") -> None:
    """The main test scores, or those of validation if there are none, and where to find the ``rest``."""
    if as_json:
        show(metrics, as_json)
        return
    prefix = "" if _HEADLINES.keys() & metrics.keys() else "val_"
    lines = {}
    for name in [prefix + name for name in _HEADLINES if prefix + name in metrics][:_MOST_SHOWN]:
        untrained = f" (untrained: {metrics[key]:.4f})" if (key := f"untrained_{name}") in metrics else ""
        lines[name] = f"{metrics[name]:7.4f}  {_HEADLINES[name.removeprefix(prefix)]}{untrained}"
    show(lines)
    print(f"\nAll {len(metrics)} metrics: {rest}")


def show_run(run: "Run") -> None:
    show_scores(run.read_metrics(), rest=str(run.metrics))
    print(f"Report: {run.report}")


def show_answers(answers: list[dict[str, object]], as_json: bool) -> None:
    if as_json:
        print(json.dumps(answers, indent=2))
        return
    patterns = {"path": "{}", "frame": "frame {}", "category": "{}", "confidence": "{:.1%}", "pose": "{}"}
    patterns |= {"azimuth": "azimuth {:.0f}", "elevation": "elevation {:.0f}"}
    for answer in answers:
        print("  ".join(pattern.format(answer[key]) for key, pattern in patterns.items() if key in answer))
