"""Dice against training time, with the points that nnunet.py's stage `accuracy` has left."""

from pathlib import Path

from runs import HEAD_AND_NECK, HIPPOCAMPUS, SARCOMA, read

PEER_POINTS = Path("peer_points.json")
TITLES = {HIPPOCAMPUS: "Hippocampus", SARCOMA: "Sarcoma", HEAD_AND_NECK: "Head and neck"}
# Fold 0 after nnU-Net's full schedule, as published with automl/AutoNNUnet.
PUBLISHED = {HIPPOCAMPUS: 0.8922}
FULL_SCHEDULE_STEPS = 250_000
TICKS = {60: "1 min", 300: "5", 1200: "20", 36_000: "10 h", 864_000: "10 days"}
OURS, THEIRS = "#0b62a4", "#c8501e"


def draw(curves: dict[str, dict[int, float]]) -> None:
    """``curves`` give each data set's Dice by seconds."""
    from matplotlib.figure import Figure  # Whoever measures memory must stay small until now.

    peer = read(PEER_POINTS) if PEER_POINTS.exists() else {}
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    widths = [2 if name in PUBLISHED else 1 for name in curves]
    panels = figure.subplots(1, len(curves), sharey=True, width_ratios=widths)
    for panel, (name, curve) in zip(panels, curves.items(), strict=True):
        panel.semilogx(list(curve), list(curve.values()), "o-", color=OURS, label="autogtv")
        labelled = [(seconds, curve[seconds]) for seconds in curve if seconds in TICKS]
        if point := peer.get(name):
            labelled.append((point["seconds"], point["dice"]))
            panel.plot(*labelled[-1], "s", color=THEIRS, label="nnU-Net, schedule cut")
            if name in PUBLISHED:
                labelled.append((FULL_SCHEDULE_STEPS * point["step"], PUBLISHED[name]))
                label = "nnU-Net in full: published Dice, extrapolated time"
                panel.plot(*labelled[-1], "*", markersize=12, color=THEIRS, label=label)
        for place in labelled:
            style = {"textcoords": "offset points", "ha": "center", "fontsize": 8}
            panel.annotate(f"{place[1]:.3f}", place, (0, 7), **style)
        longest = max(seconds for seconds, _ in labelled)
        ticks = {seconds: text for seconds, text in TICKS.items() if seconds <= longest}
        panel.set_xticks(list(ticks), ticks.values())
        panel.set(title=TITLES[name], xlabel="Training time", ylim=(-0.03, 1), xmargin=0.1)
        panel.minorticks_off()
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("Mean Dice on fold 0")
    panels[0].legend(loc="center right", fontsize=9)
    figure.savefig("dice_against_time.png", dpi=110)
