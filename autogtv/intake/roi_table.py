"""The table of ROI names that ``import`` proposes, and the user edits and passes back."""

from collections.abc import Mapping
from pathlib import Path

from autogtv.errors import InputError
from autogtv.intake.roi_names import Meaning, Rules, key_of, meaning_of
from autogtv.io.datasets import some
from autogtv.io.tables import Table

UNDECIDED = "?"
_COLUMNS = {
    "roi": ("roi", "roiname"),
    "target": ("target",),
    "patients": ("patients",),
    "note": ("note",),
}
_PROPOSALS: dict[Meaning, tuple[str, str]] = {
    "primary": ("GTVp", "primary tumour"),
    "nodes": ("GTVn", "nodes"),
    "CTV": ("CTV", "clinical target volume"),
    "unclear": (UNDECIDED, "primary or nodes or both: name its target or empty the cell"),
    "aid": ("", "planning aid"),
    "other": ("", ""),
}


def propose_targets(path: Path, counts: Mapping[str, int]) -> list[dict[str, str]]:
    """``counts`` are of patients, by ROI name. What is already decided in the table stays."""
    table = _open(path) if path.exists() else Table.new(path, ["roi", "patients", "target", "note"])
    spellings = {key_of(row["roi"]): row["roi"] for row in table.rows}
    order = list(_PROPOSALS)
    for name in sorted(counts, key=lambda n: (order.index(meaning_of(n)), -counts[n], n)):
        target, note = _PROPOSALS[meaning_of(name)]
        cells = {"roi": spellings.get(key_of(name), name), "patients": str(counts[name])}
        table.put("roi", cells, {"target": target, "note": note})
    table.save()
    return table.rows


def read_rules(path: Path) -> Rules:
    rows = _open(path).rows
    if undecided := [repr(row["roi"]) for row in rows if row["target"] == UNDECIDED]:
        raise InputError(
            f"{path} leaves {some(undecided)} undecided. Replace each {UNDECIDED} with a target, "
            "or empty the cell."
        )
    pairs = [(row["target"], row["roi"]) for row in rows if row["target"]]
    if not pairs:
        raise InputError(f"{path} gives no ROI a target. Fill in its target column.")
    return Rules.of(pairs, frozenset(key_of(row["roi"]) for row in rows))


def _open(path: Path) -> Table:
    table = Table.read(path, _COLUMNS, "roi and target")
    if "target" not in table.columns:
        raise InputError(f"{path} needs a header row: roi and target.")
    return table
