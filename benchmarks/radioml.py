"""Accuracy on RadioML 2016.04C with the default recipe, over three seeds and on fresh frames.

The recipe was settled by its score on the frames that seed 0 holds out. Each seed here makes its own split,
and is scored on what it holds out, less those frames and their overlapping neighbours.
"""

import sys

import numpy as np

import iqflow
from benchmarks.runs import RESOURCES, SHARED, Run, markdown, resources
from iqflow.model.datasets.open import open_dataset
from iqflow.model.datasets.split import split

DATA = SHARED / "data" / "datasets" / "rml2016_04c_8class.npz"
TUNING_SEED, SEEDS = 0, (1, 2, 3)
SNRS_DB = -20, -12, -4, 0, 4
RTL_FRAMES = 200
TRUNK = "training.qat_epochs = 3\n[network]\nchannels = [16, 24, 32]\ninput_bits = 12\n"
GATED = {"GRU head": 'reduce = "gru"', "squeeze-and-excitation": 'family = "se"', "plain CNN": ""}


def write_fresh_frames(path, seed):
    data = open_dataset(DATA)
    held_out, tuned_on = split(data, seed=seed)[1], split(data, seed=TUNING_SEED)[1]
    fresh = held_out.take(~np.isin(held_out.rows, tuned_on.rows[:, None] + np.arange(-1, 2))).load()
    np.savez(path, X=fresh.frames, mod=np.array(fresh.classes)[fresh.labels], snr=fresh.snr_db)


def scores_of(out, seed):
    """Returns the count of frames from 10 dB up, and the accuracies: integer, float, and integer by SNR."""
    folder, recipe, frames = (out / f"radioml-seed{seed}{suffix}" for suffix in ("", ".toml", ".npz"))
    recipe.write_text(f"seed = {seed}\n")
    iqflow.train(folder, config=recipe, data=DATA)
    write_fresh_frames(frames, seed)
    found = iqflow.evaluate(folder, data=frames, frames=10**6)
    core = Run.built(out / f"radioml-core{seed}", folder / "model.onnx", rate="1/16")
    if core.step("sim", core.folder, "--input", frames, f"--frames={RTL_FRAMES}")["mismatches"]:
        sys.exit(f"{core.folder} is not bit-exact")
    headline, by_snr = found["accuracy"], {float(snr): each for snr, each in found["by_snr"].items()}
    shares = [headline["integer"], headline["float"], *(by_snr[snr]["integer"] for snr in SNRS_DB)]
    return headline["frames"], 100 * np.array(shares)


def gates(out):
    """Three networks on one trunk, each trained with the first seed, and routed in the ULX3S's shell."""
    out.mkdir(parents=True, exist_ok=True)
    write_fresh_frames(frames := out / "radioml-fresh.npz", SEEDS[0])
    rows = []
    for title, keys in GATED.items():
        folder, recipe = (out / f"radioml-{title.split()[0]}{suffix}" for suffix in ("", ".toml"))
        recipe.write_text(f"seed = {SEEDS[0]}\n{TRUNK}{keys}\n")
        iqflow.train(folder, config=recipe, data=DATA)
        scores = iqflow.evaluate(folder, data=frames, frames=10**6)["accuracy"]
        core = Run.built(folder.with_name(f"{folder.name}-core"), folder / "model.onnx", rate="1/16")
        sim = core.step("sim", core.folder, "--input", frames, f"--frames={RTL_FRAMES}")
        if sim["mismatches"]:
            sys.exit(f"{core.folder} is not bit-exact")
        synth = core.synth()
        mhz, shares = synth["fmax_mhz"], (f"{100 * scores[key]:.1f}" for key in ("integer", "float"))
        speed = f"{mhz:.1f}", f"{core.build['frame_samples'] * mhz / sim['interval_cycles']:.1f}"
        rows.append([title, *shares, *speed, f"{sim['latency_cycles'] / mhz:.1f}", *resources(synth)])
    return markdown(["network", "right, %", "float twin, %", "MHz", "MS/s", "latency, µs", *RESOURCES], rows)


def table(out):
    out.mkdir(parents=True, exist_ok=True)
    counts, shares = zip(*(scores_of(out, seed) for seed in SEEDS), strict=True)
    rows = [
        [seed, count, *map("{:.1f}".format, row)]
        for seed, count, row in zip(SEEDS, counts, shares, strict=True)
    ]
    spread = zip(np.mean(shares, axis=0), np.std(shares, axis=0, ddof=1), strict=True)
    rows.append(["mean ± s.d.", None, *(f"{mean:.1f} ± {deviation:.1f}" for mean, deviation in spread)])
    low = [f"at {snr} dB".replace("-", "−") for snr in SNRS_DB]
    return markdown(["seed", "frames from 10 dB up", "right, %", "float twin, %", *low], rows)
