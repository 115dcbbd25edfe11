"""Targets that were not contoured, and targets that overlap."""

import numpy as np
import pytest
import torch

import autogtv
from autogtv import InputError, Volume
from autogtv.plan import Loss
from autogtv.preprocessing.cleaning import remove_specks
from autogtv.preprocessing.restoration import restore_labels
from autogtv.probabilities import CERTAIN
from autogtv.targets import Target
from autogtv.training.loss import segmentation_loss
from autogtv.workflows.projects import current_data
from autogtv.workspace import Workspace
from tests.support import CT_GRID, ball_scan, describe, dice, save, voxels


def test_nothing_is_learnt_of_a_target_that_was_not_contoured():
    logits = torch.zeros(2, 2, 4, 4, 4, requires_grad=True)
    known = torch.tensor([[1.0, 0.0], [1.0, 1.0]])[..., None, None, None]
    segmentation_loss(logits, torch.rand(logits.shape), Loss(), known)[0].backward()
    assert (logits.grad.abs().sum(dim=(2, 3, 4)) > 0).tolist() == [[True, False], [True, True]]


def test_it_is_left_out_of_training_and_of_every_score(dataset, recipe):
    blank = Volume(np.zeros(CT_GRID.shape, np.uint8), CT_GRID)
    rows = ["case,not contoured", *(f"case{n},{'gtv' * (n > 1)}" for n in range(6))]
    (dataset / "cases.csv").write_text("\n".join(rows))
    (dataset / "splits_final.json").write_text(
        '[{"train": ["case0", "case2", "case3", "case4"], "val": ["case1", "case5"]}]'
    )
    for number in range(2, 6):
        save(dataset / f"labelsTr/case{number}.nii.gz", blank)
    planned = autogtv.plan_dataset(dataset, budget=10, device="cpu", planners=[recipe])
    assert planned.fingerprint.target_summaries[0].frequency == 1
    trained = autogtv.train("tiny", 0)
    scores = trained.validations["0"].dice
    assert (scores["case1"]["GTV"] > 0.7, scores["case5"]["GTV"]) == (True, None)
    (results,) = autogtv.evaluate(dataset / "labelsTr", trained.model, partial=True).values()
    pooled = [results.spread("GTV", "Dice").mean, results.aggregated("GTV")["Dice"]]
    assert pooled == pytest.approx([scores["case1"]["GTV"]] * 2)
    assert autogtv.write_report().exists()
    (dataset / "cases.csv").write_text("\n".join(rows).replace("gtv", "GVT"))
    with pytest.raises(InputError, match="not_contoured names 'gvt'"):
        autogtv.plan_dataset(dataset)


def test_targets_that_overlap_are_both_written_and_cleaned_apart():
    targets = [
        Target(name="A", values=[1, 3], written_as=1),
        Target(name="B", values=[2, 3], written_as=3),
    ]
    masks = np.zeros((2, *CT_GRID.shape), bool)
    masks[0, 2:10, 2:20, 2:10] = masks[1, 2:10, 12:30, 2:10] = masks[1, 4, 4, 4] = True
    member = [Volume(mask.astype(np.uint16) * CERTAIN, CT_GRID) for mask in masks]
    labels = restore_labels(targets, [member], CT_GRID)
    assert np.array_equal([target.mask(labels.array) for target in targets], masks)
    assert remove_specks(labels, targets, {"B": 100}) == {"B": 1}
    masks[1, 4, 4, 4] = False
    assert np.array_equal([target.mask(labels.array) for target in targets], masks)


def test_a_missing_target_can_be_declared_not_contoured_for_all_cases(dataset, recipe, caplog):
    caplog.set_level("INFO")
    save(dataset / "labelsTr/case2.nii.gz", Volume(np.zeros(CT_GRID.shape, np.uint8), CT_GRID))

    def unknown(**options):
        planned = autogtv.plan_dataset(
            dataset, budget=10, device="cpu", planners=[recipe], **options
        )
        return [case.name for case in planned.fingerprint.cases if case.not_contoured]

    assert unknown() == []
    assert "plan again with --incomplete" in caplog.text
    assert unknown(incomplete=["gtv"]) == unknown() == ["case2"]
    assert current_data(Workspace.at(None).project(dataset.name))[0].not_contoured("case2") == (
        "GTV",
    )
    assert unknown(incomplete="none") == []


def test_the_ignore_label_teaches_nothing_and_is_not_scored(dataset, recipe):
    describe(dataset, labels={"background": 0, "GTV": 1, "ignore": 2})
    for number in range(6):
        labels = ball_scan(number)[-1]
        labels.array[np.arange(20) // 4 % 3 != 2] = 2
        save(dataset / f"labelsTr/case{number}.nii.gz", labels)
    autogtv.plan_dataset(dataset, budget=10, device="cpu", planners=[recipe])
    trained = autogtv.train("tiny", 0)
    contour = voxels(autogtv.predict()["new0"])
    assert set(np.unique(contour)) == {0, 1}
    assert dice(contour > 0, ball_scan(100)[-1].array > 0) > 0.7
    (results,) = autogtv.evaluate(dataset / "labelsTr", trained.model, partial=True).values()
    assert results.spread("GTV", "Dice").mean == pytest.approx(trained.validations["0"].mean)
    assert autogtv.select().score == pytest.approx(trained.validations["0"].mean)
    assert trained.validations["0"].mean > 0.7
