"""Defines what the user can choose about a quantization."""

from dataclasses import dataclass

from iqflow.common.errors import InputError


@dataclass(frozen=True)
class Settings:
    """Holds the choices for post-training quantization, and refuses widths that it cannot give."""

    weight_bits: int = 8
    activation_bits: int = 8
    per_tensor: bool = False  # One scale for a layer's weights, not one for each filter.
    float_scales: bool = False  # Any scale, not only powers of two.
    equalize: bool = True
    correct_bias: bool = True
    input_bits: int = 8

    def __post_init__(self) -> None:
        widths = {"weights": (self.weight_bits, 8), "activations": (self.activation_bits, 12)}
        for what, (bits, most) in (widths | {"the input": (self.input_bits, 16)}).items():
            if not isinstance(bits, int) or not 2 <= bits <= most:
                raise InputError(
                    f"cannot quantize {what} to {bits!r} bits; give a whole number from 2 to {most}, "
                    "or train with Brevitas for a single bit"
                )
