"""Says which parameters an operation of a loadable core has room for."""

from dataclasses import dataclass
from enum import Enum

from iqflow.common.errors import InputError
from iqflow.quant.codes import Codes, Ints, bits_for, code_range

TABLE_BITS = 10  # Up to this width of its input, a function is a table of every code.

_FARTHEST = 1 << 61
_MOST_SEARCH_BITS = 4  # Up to here, thresholds are cheaper than a multiplier.
_MOST_THRESHOLD_BITS = 12
_MOST_CODE_BITS = 18  # A wider quantizer's range is only nominal.
_SPARE_GAIN_BITS = 6  # No model declares how far apart the scales of two branches may drift.


class Method(Enum):
    """This is how a loadable requantizer works, which decides the activations and scales that it holds."""

    SEARCH = "search"  # Among thresholds: any monotone activation, at any scale.
    MULTIPLY = "multiply"  # A clamped line of any slope.
    SHIFT = "shift"  # A clamped line whose slope is a power of two.


@dataclass(frozen=True)
class Capacity:
    """A capacity bounds an operation's parameters: a convolution's weights, or any other's results."""

    low: int
    high: int
    gain_bits: int = 0  # Signed.
    second_bits: int = 0  # Those of the offset, or of the second stream's gain.
    method: Method = Method.SEARCH
    shared: bool = False  # Whether all channels have one table.

    @classmethod
    def of_weights(cls, weights: Ints, declared: tuple[int, int] | None) -> "Capacity":
        """Returns room for every weight of the declared width or, if none was declared, of these weights'."""
        ends = [*(declared or (-1, 0)), int(weights.min()), int(weights.max())]
        return cls(*code_range(bits_for(min(ends), max(ends)), signed=min(ends) < 0))

    @classmethod
    def of_codes(cls, low: int, high: int, reached: tuple[int, int], method: Method) -> "Capacity":
        """Returns room for a quantizer's codes, or for four times those `reached` if they are too many."""
        bits = bits_for(0, high - low)
        if bits > (_MOST_THRESHOLD_BITS if method is Method.SEARCH else _MOST_CODE_BITS):
            least, most = code_range(bits_for(*reached) + 2, signed=low < 0)
            low, high = max(low, least), min(high, most)
        return cls(low, high, method=method if bits > _MOST_SEARCH_BITS else Method.SEARCH)

    @classmethod
    def of_gains(cls, gain: Ints, second: Ints, *, is_exact: bool = True) -> "Capacity":
        """Returns room for two factors, or a factor and an offset, some octaves larger than these.

        Unless the ratio `is_exact`, the gains come from a continued fraction, and so vary more.
        """
        first_bits, second_bits = (
            int(abs(each).max()).bit_length() + 1 + _SPARE_GAIN_BITS * (2 - is_exact)
            for each in (gain, second)
        )
        return cls(-_FARTHEST, _FARTHEST, first_bits, second_bits)

    @classmethod
    def of_logits(cls, method: Method) -> "Capacity":
        """Returns room for any gain and offset that give 32-bit logits."""
        return cls(*code_range(32, signed=True), gain_bits=32, second_bits=32, method=method)

    def fraction_bits(self, codes: Codes) -> int:
        """Returns the longest shift that can follow an offset. Wide sums need one for scales of their own."""
        return max(codes.bits - 3, 0) if self.method is Method.MULTIPLY else 0

    def results(self, codes: Codes) -> Codes:
        """Returns the results of an element-wise operation on `codes`."""
        return Codes.uniform(codes.length, codes.channels, self.low, self.high)

    def sums(self, length: int, channels: int, terms: int, operands: Codes) -> Codes:
        """Returns a convolution's results, whatever its weights are."""
        ends = [terms * weight * value for weight in (self.low, self.high, 0) for value in operands.span]
        if max(map(abs, ends)) > _FARTHEST:
            raise InputError(
                "with any weights of its width, a layer's sums would take more than 62 bits; "
                "quantize its input, or leave --loadable out"
            )
        return Codes.uniform(length, channels, min(ends), max(ends))

    def weighted(self, codes: Codes, second: int) -> Codes:
        """Returns `codes` times any gain, plus any second factor times a value of up to `second`."""
        most = (int(codes.magnitude) << self.gain_bits - 1) + ((second << self.second_bits) >> 1)
        return Codes.uniform(codes.length, codes.channels, max(-most, self.low), min(most, self.high))


SIGNS = Capacity(-_FARTHEST, _FARTHEST, gain_bits=2)
