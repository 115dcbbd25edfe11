"""``autogtv export``."""

from collections.abc import Sequence
from pathlib import Path

from autogtv import __version__
from autogtv.console import log
from autogtv.errors import InputError
from autogtv.extras import require_extra
from autogtv.fingerprint import PERCENTILES, Fingerprint
from autogtv.io.datasets import DESCRIPTION_FILE
from autogtv.io.description import Description
from autogtv.io.outputs import output
from autogtv.model_file import (
    ChannelCard,
    MemberCard,
    ModelCard,
    TargetCard,
    plan_entry,
    weights_entry,
    write_model_file,
)
from autogtv.model_folder import ModelFolder, Validation
from autogtv.selection import Selection
from autogtv.stored_models import Member, StoredModel, open_model
from autogtv.workflows.models import find_model
from autogtv.workflows.predictor import Predictor
from autogtv.workflows.projects import open_project
from autogtv.workspace import Workspace


def export_model(
    file: str | Path,
    *,
    configuration: str | None = None,
    folds: Sequence[int | str] = (),
    overwrite: bool = False,
    dataset: str | Path | None = None,
    workspace: str | Path | None = None,
) -> Path:
    """Writes what ``predict`` would use as one file: a model file, or ONNX if it ends in .onnx."""
    path = Path(file).expanduser()
    if path.suffix.lower() not in (".zip", ".onnx"):
        raise InputError(f"{path} must end in .zip, or in .onnx.")
    source = find_model(configuration, dataset=dataset, workspace=workspace)
    stored = open_model(source, folds)
    with output(path, overwrite=overwrite) as partial:
        if path.suffix.lower() == ".onnx":
            _write_onnx(partial, stored)
            log.info(
                f"Wrote {path}\nNext: prepare and tile scans as the plan in its metadata says."
            )
            return path
        project = open_project(Workspace.at(workspace), dataset)
        score = Selection.load(source).score if source.is_file() and not folds else None
        card = _card(stored, Fingerprint.load(project.fingerprint_file), score)
        write_model_file(partial, card, _entries(stored))
        name = Predictor(partial, device="cpu").name  # Nothing is given out that does not load.
    log.info(f"Wrote {name} to {path}\nNext: autogtv predict -m {path} -i IMAGES")
    return path


def _entries(stored: StoredModel) -> dict[str, Path]:
    entries = {}
    for member in stored.members:
        name, folder = member.plan.name, ModelFolder(member.path)
        entries[plan_entry(name)] = folder.plan_file
        for fold in member.folds:
            entries[weights_entry(name, fold)] = folder.fold(fold).weights
            if member.plan.coarse:
                entries[weights_entry(name, fold, coarse=True)] = folder.fold(fold).coarse.weights
    return entries


def _card(stored: StoredModel, fingerprint: Fingerprint, score: float | None) -> ModelCard:
    channels = {c.number: c for member in stored.members for c in member.plan.channels}
    described, median = fingerprint.folder / DESCRIPTION_FILE, PERCENTILES.index(50)
    return ModelCard(
        autogtv_version=__version__,
        dataset=fingerprint.name,
        notice=Description.load(described).notice if described.is_file() else "",
        cases=len(fingerprint.cases),
        patients=len(fingerprint.patients),
        median_spacing_zyx=fingerprint.median_spacing,
        channels=[
            ChannelCard(name=c.name, modality=c.modality, units=c.units)
            for _, c in sorted(channels.items())
        ],
        targets=[
            TargetCard(name=t.name, frequency=t.frequency, median_cm3=t.volumes_mm3[median] / 1000)
            for t in fingerprint.target_summaries
        ],
        members={member.plan.name: _member_card(member) for member in stored.members},
        post_processing=stored.post_processing,
        selection_score=score,
    )


def _member_card(member: Member) -> MemberCard:
    found = (ModelFolder(member.path).fold(fold).validation() for fold in member.folds)
    scores = Validation(dice={case: d for own in found if own for case, d in own.dice.items()})
    return MemberCard(
        folds=member.folds, validated_cases=len(scores.dice), dice=scores.target_means()
    )


def _write_onnx(path: Path, stored: StoredModel) -> None:
    require_extra("onnx")
    from autogtv.networks.onnx_file import write_onnx
    from autogtv.networks.weights import model_from

    member, *others = stored.members
    if others or member.plan.coarse:
        raise InputError(
            "an ONNX file holds the folds of one network. Choose a configuration with -c."
        )
    write_onnx(
        path, member.plan, [model_from(member.plan, *member.weights(f)) for f in member.folds]
    )
