"""A paper's folder. Its ``paper.toml`` says whose it is, and what each finished study ran on."""

from pathlib import Path

import pandas as pd
import tomli_w
from pydantic import BaseModel, ValidationError

from pairs.errors import InputError
from pairs.io.files import check_version, is_hidden, write_text
from pairs.io.tables import read_toml

FORMAT_VERSION = 1
_MARKER = "paper.toml"


class Record(BaseModel):
    """A study's ``images`` and ``recipe`` in words, and the ``metric`` that its dataset is scored by, if it has one."""

    images: str
    recipe: str
    metric: str | None = None


class Folder:
    """Claims ``out`` for one paper. Studies that an earlier command finished there stay in ``records``."""

    def __init__(self, out: Path, title: str) -> None:
        self.out, self._title, marker = out, title, out / _MARKER
        self.records: dict[str, Record] = {}
        if out.is_file() or (not marker.exists() and any(not is_hidden(path.name) for path in out.glob("*"))):
            raise InputError(f"{out} is not empty and holds no paper's results. Choose another --out.")
        if marker.exists():
            stored = read_toml(marker)
            check_version(marker, stored.get("format_version"), FORMAT_VERSION)
            if stored.get("paper") != title:
                raise InputError(f"{out} holds the results of {stored.get('paper')}. Choose another --out.")
            try:
                self.records = {name: Record.model_validate(one) for name, one in stored.get("studies", {}).items()}
            except ValidationError:
                raise InputError(f"{marker} is damaged. Restore it, or choose another --out.") from None
        self._write()

    def add(self, study: str, record: Record) -> None:
        self.records[study] = record
        self._write()

    def results(self) -> dict[str, pd.DataFrame]:
        files = {study: self.out / study / "results.csv" for study in self.records}
        return {study: pd.read_csv(file) for study, file in files.items() if file.exists()}

    def _write(self) -> None:
        studies = {name: record.model_dump(exclude_none=True) for name, record in self.records.items()}
        marker = {"format_version": FORMAT_VERSION, "paper": self._title, "studies": studies}
        write_text(self.out / _MARKER, tomli_w.dumps(marker))
