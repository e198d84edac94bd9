"""How commands print their results."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from discnn.run import Run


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


def show_run(run: "Run") -> None:
    """The scores on the test images. A run on synthetic views that has none shows those of validation."""
    metrics = run.read_metrics()
    hidden: tuple[str, ...] = ("loss_", "recall_at_1_from", "val_probe", "untrained_val_probe")
    if "object_accuracy" in metrics or "val_object_accuracy" not in metrics:
        hidden += ("val_", "untrained_val_")
    show({name: value for name, value in metrics.items() if not name.startswith(hidden)})
    print(f"\nReport: {run.report}")


def show_answers(answers: list[dict[str, object]], as_json: bool) -> None:
    if as_json:
        print(json.dumps(answers, indent=2))
        return
    patterns = {"path": "{}", "frame": "frame {}", "category": "{}", "confidence": "{:.1%}", "pose": "{}"}
    patterns |= {"azimuth": "azimuth {:.0f}", "elevation": "elevation {:.0f}"}
    for answer in answers:
        print("  ".join(pattern.format(answer[key]) for key, pattern in patterns.items() if key in answer))
