"""The monitor's detection path, from samples to each block's list of signals."""

from amaranth import Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from iqflow.hw.family import PORTABLE, Family
from iqflow.hw.rtl.monitor import streams
from iqflow.hw.rtl.monitor.cfar import Cfar
from iqflow.hw.rtl.monitor.fft import WindowedFft
from iqflow.hw.rtl.monitor.noise_floor import NoiseFloor
from iqflow.hw.rtl.monitor.spectrometer import Spectrometer


class Detector(wiring.Component):
    """Finds the signals in each block of samples: an FFT, a spectrometer, a noise floor and a CFAR detector.

    `i` takes samples without DC. `o` gives each block's detections and its `end` word. It may be stalled, as
    long as a block's words are taken before the next block's `end` word is due. The attribute `averages` is
    no port, but a stream to watch: each block's averaged spectrum, from the lowest bin up.

    Throughput: a sample every `spacing` cycles. Latency: `detector_plan` gives it. It is the same for every
    block, whether or not more samples follow.
    """

    def __init__(self, *, spacing: int = 1, family: Family = PORTABLE, adjustable: bool = False) -> None:
        self.fft = WindowedFft(spacing=spacing, family=family)
        self.spectrometer = Spectrometer(spacing=spacing, family=family)
        self.noise_floor = NoiseFloor(family=family)
        self.cfar = Cfar(family=family, adjustable=adjustable)
        self.averages = self.cfar.averages
        super().__init__({"i": In(streams.samples()), "o": Out(stream.Signature(streams.DETECTION))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.fft = fft = self.fft
        m.submodules.spectrometer = spectrometer = self.spectrometer
        m.submodules.noise_floor = noise_floor = self.noise_floor
        m.submodules.cfar = cfar = self.cfar
        wiring.connect(m, wiring.flipped(self.i), fft.i)
        wiring.connect(m, fft.o, spectrometer.i)
        wiring.connect(m, spectrometer.o, noise_floor.i)
        wiring.connect(m, noise_floor.o, cfar.floors)
        wiring.connect(m, cfar.read, spectrometer.read)
        wiring.connect(m, cfar.o, wiring.flipped(self.o))
        m.d.comb += [cfar.highest.eq(spectrometer.highest), cfar.plateau.eq(noise_floor.plateau)]
        return m
