"""Runs components in Amaranth's own simulator."""

import numpy as np
from amaranth.sim import Simulator


def run(component, bench):
    simulator = Simulator(component)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()


def through(component, chunks, idle=0.0, extra=40):
    """Sends `chunks` into `i` with gaps. Gives the cycles that they went in, and what left `o` by cycle."""
    rng, sent, received = np.random.default_rng(0), [], {}

    async def bench(ctx):
        for cycle in range(int(2 * len(chunks) / (1 - idle)) + extra):
            offering = len(sent) < len(chunks) and rng.random() >= idle
            ctx.set(component.i.valid, offering)
            ctx.set(
                component.i.payload, chunks[len(sent) if offering else rng.integers(len(chunks))].tolist()
            )
            sent.extend([cycle] * offering)
            if ctx.get(component.o.valid):
                received[cycle] = list(ctx.get(component.o.payload))
            await ctx.tick()

    run(component, bench)
    assert len(sent) == len(chunks)
    return np.array(sent), received
