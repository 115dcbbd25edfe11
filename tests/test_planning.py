from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autogtv.durations import parse_budget
from autogtv.errors import InputError
from autogtv.fingerprint import CaseFacts, ChannelSummary, Fingerprint, ImageFacts, TargetFacts
from autogtv.hardware import Hardware, Timing
from autogtv.plan import Optimizer
from autogtv.planning.budgeting import fit_budget
from autogtv.planning.defaults import default_budget
from autogtv.planning.folds import plan_folds
from autogtv.planning.planner import Request, draft_plan
from autogtv.planning.recipes import DEFAULT_RECIPES, load_recipe
from autogtv.planning.sides import named_for_a_side
from autogtv.planning.tuning import extended, tuning_recipe
from autogtv.targets import Target
from tests.support import TINY_RECIPE

LAPTOP = Hardware(
    device="cpu",
    name="2 cores",
    precision="float32",
    flops=1.5e11,
    speed_up=1,
    memory_gb=16,
    idle_memory_gb=0.75,
)
GPU = Hardware(
    device="cuda:0",
    name="a GPU",
    precision="bfloat16",
    flops=8e13,
    speed_up=3,
    memory_gb=24,
    idle_memory_gb=4,
)
UNITS = {"CT": "HU", "PET": "SUV", "MR": "arbitrary"}


def imagined(
    cases=30,
    spacing=(2.5, 1, 1),
    body=(400, 250, 450),
    width=40,
    offsets=None,
    channels=("CT", "PET"),
    visits=1,
    axis=2,
):
    """A fingerprint with no files behind it. ``offsets`` place the targets along ``axis``."""
    offsets = offsets or {"GTV": 0}
    shape = tuple(max(1, int(b / s)) for b, s in zip(body, spacing, strict=True))
    values = (-100, 0, 40, 90, 300)
    images = [
        ImageFacts(
            shape=shape,
            spacing=spacing,
            units=UNITS[name],
            voxel_digest="",
            body_mm=body,
            label_beyond_body_mm=0,
            typical_value=1,
            values=values,
            target_values=values,
        )
        for name in channels
    ]

    def targets(number):
        volume = width**3 * (0.3 + number / cases)
        return [
            TargetFacts(
                volume_mm3=volume,
                components=1,
                smallest_component_mm3=volume,
                largest_component_mm3=volume,
                extent_mm=(width,) * 3,
                offset_mm=tuple(offset * np.eye(3)[axis]),
            )
            for offset in offsets.values()
        ]

    names = [f"c{number}" for number in range(cases)]
    return Fingerprint(
        name="imagined",
        folder=Path(),
        data_digest="",
        median_spacing=spacing,
        median_shape=shape,
        channels=[
            ChannelSummary(
                name=name,
                modality=name,
                units=UNITS[name],
                blank_share=0,
                values=values,
                target_values=values,
            )
            for name in channels
        ],
        targets=[Target(name=name, values=[n], written_as=n) for n, name in enumerate(offsets, 1)],
        target_summaries=[],
        patients=[names[n : n + visits] for n in range(0, cases, visits)],
        splits=[],
        cases=[
            CaseFacts(name=name, files=[], grid_channel=0, images=images, targets=targets(n))
            for n, name in enumerate(names)
        ],
    )


def request(fingerprint, recipe="3d_unet", hardware=LAPTOP, budget=300, memory=None):
    channels = range(len(fingerprint.channels))
    return Request(fingerprint, load_recipe(recipe), hardware, budget, channels, memory)


@settings(max_examples=40)
@given(
    spacing=st.tuples(st.floats(1, 8), st.floats(0.8, 4), st.floats(0.8, 4)),
    body=st.tuples(st.floats(3, 900), st.floats(8, 400), st.floats(8, 400)),
    width=st.floats(2, 150),
    recipe=st.sampled_from(DEFAULT_RECIPES),
    hardware=st.sampled_from([LAPTOP, GPU]),
    budget=st.sampled_from([10, 300, 3600, 86400]),
)
def test_any_data_and_budget_give_a_plan_within_memory(
    spacing, body, width, recipe, hardware, budget
):
    plan = draft_plan(request(imagined(8, spacing, body, width), recipe, hardware, budget))
    on_device = plan.estimate.device_memory_gb or plan.estimate.memory_gb
    deepest = prod(plan.patch_size) // prod(plan.network.total_stride)
    assert on_device <= hardware.memory_gb
    assert plan.batch_size * deepest > 1, "batch norm needs two values"
    assert all(plan.reasons.values())


@pytest.mark.parametrize("recipe", DEFAULT_RECIPES)
def test_a_gpu_and_a_day_give_a_full_size_model(recipe):
    quick = draft_plan(request(imagined(), recipe))
    full = draft_plan(request(imagined(), recipe, GPU, 86400))
    assert full.spacing == (2.5, 1, 1)
    assert full.parameters > 5e6 > quick.parameters
    assert prod(full.patch_size) > 8 * prod(quick.patch_size)
    assert full.steps > 100_000
    assert quick.spacing[1] > 1


def test_weights_decay_strongly_only_where_the_data_is_the_limit():
    def decay(fingerprint, budget, hardware=LAPTOP, **optimizer):
        asked = request(fingerprint, hardware=hardware, budget=budget)
        recipe = asked.recipe.changed(optimizer=Optimizer(**optimizer))
        return draft_plan(replace(asked, recipe=recipe)).optimizer.weight_decay

    small = imagined(spacing=(1, 1, 1), body=(40, 40, 40), width=15)
    assert decay(imagined(), 1200) == decay(small, 5) == 0.01
    assert decay(small, 1200) == 0.12
    assert decay(small, 86400, GPU) == decay(small, 1200, name="sgd") == 0.01
    assert decay(small, 1200, weight_decay=0) == 0
    strong = draft_plan(request(small, budget=1200))
    assert extended(strong, "earlier", 86400).optimizer.weight_decay == 0.01
    assert tuning_recipe(strong).optimizer.weight_decay == 0.01


def test_small_targets_hold_the_spacing_fine():
    assert max(draft_plan(request(imagined(width=6, spacing=(1, 1, 1)))).spacing) < 1.5


def test_thick_slices_are_not_pooled_or_tilted_at_first():
    plan = draft_plan(request(imagined(spacing=(6, 0.5, 0.5)), hardware=GPU, budget=86400))
    assert plan.network.levels[0].kernel == (1, 3, 3)
    assert plan.network.levels[1].stride == (1, 2, 2)
    assert plan.augmentation.rotation_degrees[1:] == (0, 0)


def test_a_memory_cap_is_kept_or_refused():
    assert (
        draft_plan(
            request(imagined(), hardware=GPU, budget=86400, memory=4)
        ).estimate.device_memory_gb
        <= 4
    )
    with pytest.raises(InputError, match="--memory"):
        draft_plan(request(imagined(), memory=0.3))


def test_each_modality_has_its_normalisation():
    ct, pet, mr = draft_plan(request(imagined(channels=("CT", "PET", "MR")))).channels
    assert [channel.z_score for channel in (ct, pet, mr)] == [False, False, True]
    assert ct.windows[0].low < 0 < 90 < ct.windows[0].high
    assert pet.windows[0].curve == "log"


@pytest.mark.parametrize(
    "offsets", [{"Parotid_L": 0, "Parotid_R": 0}, {"gauche": 40, "droite": -40}]
)
def test_sided_labels_are_never_mirrored(offsets):
    asked = request(imagined(offsets=offsets), hardware=GPU, budget=86400)
    plan = fit_budget(
        draft_plan(asked), asked, Timing(step_seconds=0.1, tile_seconds=0.01, warm_up_seconds=0)
    )
    assert "x" not in plan.augmentation.mirror_axes + plan.inference.mirror_axes
    with pytest.raises(ValueError, match="swap the sides"):
        plan.changed(inference={"mirror_axes": ["x"]})


@pytest.mark.parametrize(
    ("depth", "budget", "axes"),
    [(200, 60, "x"), (200, 3600, "zx"), (120, 86400, "zyx"), (1000, 4 * 86400, "zx")],
)
def test_front_and_back_are_mirrored_only_by_a_long_run_that_sees_both(depth, budget, axes):
    scans = imagined(body=(200, depth, 200), offsets={"front": -40, "back": 40}, axis=1)
    assert draft_plan(request(scans, budget=budget)).augmentation.mirror_axes == tuple(axes)


def test_only_a_gpu_that_replays_its_steps_gets_very_short_ones():
    replayed, plain = (
        draft_plan(request(imagined(), hardware=GPU.changed(precision=precision), budget=120))
        for precision in ("bfloat16", "float16")
    )
    assert replayed.estimate.step_seconds < 0.01 < 0.02 < plain.estimate.step_seconds


def test_side_words():
    assert all(map(named_for_a_side, ["Parotid_L", "R parotid", "LeftLung", "parotidRt", "lens-l"]))
    assert not any(map(named_for_a_side, ["GTVp", "Larynx", "PTV_All", "Rectum", "GTV_LN"]))


def test_the_steps_fill_the_budget():
    asked = request(imagined())
    plan = fit_budget(
        draft_plan(asked), asked, Timing(step_seconds=0.25, tile_seconds=0.001, warm_up_seconds=0)
    )
    assert 270 < plan.steps * 0.25 < 300


def test_a_warm_up_comes_out_of_the_budget():
    asked = request(imagined(), hardware=GPU)
    timing = Timing(step_seconds=0.25, tile_seconds=0.001, warm_up_seconds=0)
    cold, warm = (
        fit_budget(draft_plan(asked), asked, timing.changed(warm_up_seconds=seconds)).steps
        for seconds in (50, 0)
    )
    assert warm - cold == pytest.approx(200, abs=10)


def test_the_default_budget_follows_the_device_and_the_data():
    tiny = imagined(cases=5, body=(30, 30, 30))
    assert default_budget(tiny, LAPTOP)[0] < default_budget(imagined(), LAPTOP)[0] <= 600
    assert default_budget(imagined(cases=300), GPU)[0] >= 3600


@given(st.integers(1, 40), st.integers(1, 4))
def test_folds_partition_the_patients(cases, visits):
    fingerprint = imagined(cases, visits=visits)
    folds, reason = plan_folds(fingerprint, 5)
    patients = len(fingerprint.patients)
    if patients == 1:
        assert folds == ()
        return
    assert len(folds) == min(5, patients)
    assert ("too few" in reason) == (patients < 5)
    assert sorted(name for fold in folds for name in fold.val) == sorted(
        c.name for c in fingerprint.cases
    )
    for fold in folds:
        assert all(
            set(p) <= set(fold.val) or set(p) <= set(fold.train) for p in fingerprint.patients
        )


def test_every_fold_gets_small_and_large_targets():
    for fold in plan_folds(imagined(50), 5)[0]:
        assert sorted(int(name[1:]) // 5 for name in fold.val) == list(np.arange(10))


def test_a_recipe_fixes_what_it_names():
    text = TINY_RECIPE + "[optimizer]\nname = 'sgd'\n[augmentation]\nzoom = 1.0\n"
    Path("my own.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    plan = draft_plan(request(imagined(), "my own.toml"))
    assert (plan.name, plan.patch_size, plan.steps) == ("my_own", (16, 16, 16), 150)
    assert (plan.optimizer.name, plan.augmentation.zoom) == ("sgd", 1)
    assert plan.augmentation.warp_share > 0


def test_an_unknown_recipe_key_is_an_error():
    Path("typo.toml").write_text(TINY_RECIPE + "[augmentation]\nzom = 1.0\n")
    with pytest.raises(InputError, match=r"augmentation\.zom: unknown key"):
        load_recipe("typo.toml")


def test_budgets():
    assert [parse_budget(b) for b in ("90s", "5m", "1h30m", "1.5 Hours", "1d", 7)] == [
        90,
        300,
        5400,
        5400,
        86400,
        7,
    ]
    for wrong in ("5", "-5m", "0s", "1,5h", "5 months", "", float("nan")):
        with pytest.raises(InputError):
            parse_budget(wrong)


def test_whole_body_scans_are_planned_on_a_laptop_with_their_true_time():
    whole_body = imagined(100, (2, 1, 1), (1200, 400, 512), 30, {f"t{n}": 0 for n in range(20)})
    asked = request(whole_body)
    plan = fit_budget(
        draft_plan(asked), asked, Timing(step_seconds=0.1, tile_seconds=0.02, warm_up_seconds=0)
    )
    assert plan.estimate.memory_gb < LAPTOP.memory_gb
    assert plan.inference.tile_step > 0.5
    assert plan.estimate.fold_seconds > 300
