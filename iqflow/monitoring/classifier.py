"""Fits a compiled model into the monitor."""

import math

from iqflow.common.errors import InputError
from iqflow.model.modulations import NOISE
from iqflow.quant.confidence import Confidence
from iqflow.quant.monitor.spec import LONGEST_FRAME, MOST_CODE_RMS, MOST_SIGNALS, VOTE_SHIFT, MonitorSpec
from iqflow.quant.program import Program, stated_rms

DEFAULT_SIGNALS = 8
SLOT_BLOCKS = 2


def check_signals(signals: int) -> int:
    """Returns `signals`, if a monitor can follow so many at once."""
    if not 1 <= signals <= MOST_SIGNALS:
        raise InputError(f"a monitor cannot follow {signals} signals; give 1 to {MOST_SIGNALS}")
    return signals


def monitor_spec(
    program: Program,
    signals: int = DEFAULT_SIGNALS,
    slot_blocks: int = SLOT_BLOCKS,
    unknown: float | None = None,
) -> MonitorSpec:
    """Returns the parameters of a monitor around `program`, or refuses a model that cannot serve in one.

    `unknown` multiplies the odds of "unknown".
    """
    form = program.input
    if (
        form.channels != 2
        or form.length > LONGEST_FRAME
        or form.length % 2
        or form.bipolar
        or form.per_channel
    ):
        raise InputError(
            f"the model takes {form.channels} channels × {form.length:,} samples, but a monitor gives it "
            f"I and Q on one scale, in an even number of samples up to {LONGEST_FRAME:,}; "
            "use air-fast, or train a model for it"
        )
    if form.code_bytes > 1:
        raise InputError(
            f"the model takes {form.codes.bits}-bit codes, but a monitor's gain control gives 8 bits; "
            "quantize its input to 8 bits or fewer"
        )
    # Without a stated level, the usual quarter of the quantizer's range.
    code_rms = rms / form.scale if (rms := stated_rms(program.metadata)) else (form.high - form.low + 1) / 8
    confidence = Confidence.of(program, unknown)
    names = [name.lower() for name in program.classes]
    return MonitorSpec(
        signals=check_signals(signals),
        slot_blocks=slot_blocks,
        frame=form.length,
        classes=len(names),
        noise_class=names.index(NOISE) if NOISE in names else None,
        code_rms=min(max(code_rms, 1), MOST_CODE_RMS),
        zero_code=form.silence,
        lowest_code=form.low,
        highest_code=form.high,
        vote_gain=min(max(round(confidence.scale * 4 / math.log(2) * 2**VOTE_SHIFT), 1), 2**17 - 1),
        unknown_logit=confidence.unknown_logit,
    )
