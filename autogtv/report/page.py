"""The report as one HTML page that needs no other file and no network."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files

import jinja2

from autogtv.evaluation.results import Results
from autogtv.evaluation.statistics import number_text
from autogtv.report import charts
from autogtv.report.tables import PAPER_METRICS, MetricRow, metric_rows

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Picture:
    caption: str
    png: bytes


@dataclass(frozen=True)
class TargetScores:
    name: str
    rows: list[MetricRow]
    box_plots: bytes
    volume_plot: bytes


@dataclass(frozen=True)
class Scores:
    """The results of all models on one set of cases."""

    title: str
    note: str
    best: str
    targets: list[TargetScores]

    @classmethod
    def of(
        cls, title: str, note: str, results: Mapping[str, Results], best: str, patients: Rows
    ) -> "Scores":
        targets = []
        for name in (target.name for target in results[best].targets):
            rows = metric_rows(results, name, best, patients)
            plots = charts.box_plots(results, name, rows), charts.dice_against_volume(results, name)
            targets.append(TargetScores(name, rows, *plots))
        return cls(title, note, best, targets)


@dataclass
class Page:
    dataset: str
    notice: str
    facts: Rows
    volumes: bytes
    plans: Mapping[str, Rows]
    curves: bytes | None = None
    trials: Rows = ()
    scores: list[Scores] = field(default_factory=list)
    examples: list[Picture] = field(default_factory=list)
    features: Picture | None = None

    def to_html(self) -> str:
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
        environment.filters["png"] = lambda png: (
            f"data:image/png;base64,{base64.b64encode(png).decode()}"
        )
        environment.filters["number"] = number_text
        template = files("autogtv.report").joinpath("page.html").read_text(encoding="utf-8")
        return environment.from_string(template).render(page=self, metrics=PAPER_METRICS)
