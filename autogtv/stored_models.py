"""What a predictor is made from: a model folder, a selection.json or a model file."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from autogtv.console import log
from autogtv.errors import InputError
from autogtv.files import text_digest
from autogtv.model_file import plan_entry, read_card, read_entry, weights_entry
from autogtv.model_folder import ALL_CASES, ModelFolder
from autogtv.plan import Plan
from autogtv.selection import PostProcessing, Selection


@dataclass(frozen=True)
class Member:
    """One configuration, in the folder ``path``, or under ``name`` in the model file ``path``."""

    name: str
    plan: Plan
    folds: list[str]
    path: Path

    def weights(self, fold: str, *, coarse: bool = False) -> tuple[bytes, str]:
        """The content, and what to call it in a message."""
        if self.path.is_file():
            entry = weights_entry(self.name, fold, coarse=coarse)
            return read_entry(self.path, entry), f"{self.path}: {entry}"
        folder = ModelFolder(self.path).fold(fold)
        path = (folder.coarse if coarse else folder).weights
        return path.read_bytes(), str(path)

    @property
    def first_digest(self) -> str:
        """Of the weights that a fine-tuning starts from."""
        return text_digest(hashlib.sha256(self.weights(self.folds[0])[0]).hexdigest())


@dataclass(frozen=True)
class StoredModel:
    members: list[Member]
    post_processing: PostProcessing


def open_model(path: Path, folds: Sequence[int | str] = ()) -> StoredModel:
    """Without ``folds``, every finished one, and ``all`` only if it is alone."""
    if not path.exists():
        raise InputError(f"there is no model {path}.")
    if path.suffix == ".safetensors" and path.parent.name.startswith("fold_"):
        return open_model(path.parent.parent, [path.parent.name.removeprefix("fold_")])
    if path.is_dir():
        return StoredModel([_folder_member(path, folds)], PostProcessing())
    if path.suffix.lower() == ".json":
        selection = Selection.load(path)
        members = [
            _folder_member(path.parent / "models" / name, folds) for name in selection.members
        ]
        return StoredModel(members, selection.post_processing)
    card, members = read_card(path), []
    for name, described in card.members.items():
        plan = Plan.parse(read_entry(path, plan_entry(name)), f"{path}: {plan_entry(name)}")
        members.append(Member(name, plan, _choose_folds(path, described.folds, folds), path))
    if len({member.plan.targets for member in members}) > 1:
        raise InputError(f"the models in {path} have different targets. Export it again.")
    return StoredModel(members, card.post_processing)


def _folder_member(path: Path, wanted: Sequence[int | str]) -> Member:
    folder = ModelFolder(path)
    if not folder.plan_file.is_file():
        raise InputError(f"{path} is not a model folder: it has no plan.json.")
    plan, finished = Plan.load(folder.plan_file), folder.finished_folds()
    folds = _choose_folds(path, finished, wanted)
    if not wanted and (unfinished := sorted(set(folder.started_folds()) - set(finished))):
        log.warning(f"fold {', '.join(unfinished)} has not finished training, and is left out.")
    return Member(path.resolve().name, plan, folds, path)


def _choose_folds(path: Path, finished: Sequence[str], wanted: Sequence[int | str]) -> list[str]:
    chosen = list(dict.fromkeys(str(fold) for fold in wanted))
    if untrained := [name for name in chosen if name not in finished]:
        raise InputError(
            f"fold {', '.join(untrained)} of {path} is not trained. "
            f"Trained: {', '.join(finished) or 'none'}."
        )
    if not finished:
        raise InputError(f"{path} has no finished fold. Run 'autogtv train' to resume.")
    return chosen or [name for name in finished if name != ALL_CASES] or list(finished)
