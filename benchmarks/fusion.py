"""What fusion buys: each network fused and as the unfused baseline, simulated at 1/16 sample per clock."""

from benchmarks.runs import VGG10_32, Run, markdown

MODELS = {"`default`": "default", "VGG10-32": VGG10_32}
FIGURES = {
    "multipliers": "multipliers",
    "traffic, bytes per frame": "traffic_bytes",
    "buffer bits": "buffer_bits",
    "interval, cycles": "interval_cycles",
    "latency, cycles": "latency_cycles",
}


def measure(folder, model, *flags):
    run = Run(folder)
    return run.step("build", model, "-o", folder, "--board=none", "--rate=1/16", *flags) | run.sim(8)


def table(out):
    rows = []
    for name, model in MODELS.items():
        stem = name.strip("`")
        fused, unfused = (
            measure(out / f"{stem}-fused", model),
            measure(out / f"{stem}-unfused", model, "--no-fuse"),
        )
        for label, key in FIGURES.items():
            rows.append(
                [name, label, round(fused[key]), round(unfused[key]), f"{unfused[key] / fused[key]:.1f}"]
            )
    return markdown(["network", "figure", "fused", "unfused", "ratio"], rows)
