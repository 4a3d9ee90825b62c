"""Stand-ins for what a board is wired to: a serial line and a radio."""

import os
import select
import threading
import tty
from contextlib import contextmanager

import numpy as np


@contextmanager
def far_end(answer):
    """A pseudo-terminal, on whose other side `answer` replies to what it is sent, or hangs up with None."""
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    done = threading.Event()

    def serve():
        while not done.is_set():
            if select.select([ours], [], [], 0.01)[0]:
                if (reply := answer(os.read(ours, 4096))) is None:
                    break
                os.write(ours, reply)
        os.close(ours)

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield os.ttyname(theirs)
    finally:
        done.set()
        thread.join()
        os.close(theirs)


def restless_samples(bits, count, seed=0):
    """Noise that jumps between levels, from silence to the converter's very ends."""
    rng, top = np.random.default_rng(seed), 1 << bits - 1
    levels = np.repeat(rng.permuted([0, 1, top / 30, top / 4, 9 * top] * 2), -(-count // 10))[:count, None]
    return np.rint(rng.normal(size=(count, 2)) * levels).clip(-top, top - 1).astype(np.int64)
