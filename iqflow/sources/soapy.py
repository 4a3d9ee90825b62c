"""Any receiver that SoapySDR has a driver for."""

from importlib import import_module
from typing import Any

import numpy as np

from iqflow.common.errors import InputError, ToolError
from iqflow.sources.transport import POLL_SECONDS, RadioSettings, Transport

_READ_SAMPLES = 1 << 16


class Soapy(Transport):
    """The first receive channel of the device that `arguments`, such as "driver=lime", name."""

    format = "cf32"

    def __init__(self, arguments: str, settings: RadioSettings) -> None:
        # With no driver named, SoapySDR would ask every one, and some search the network.
        if not any(each.startswith("driver=") and each != "driver=" for each in arguments.split(",")):
            raise InputError(f"soapy://{arguments} names no driver; give one, as in soapy://driver=rtlsdr")
        try:
            self._soapy = import_module("SoapySDR")
        except ImportError as error:
            raise ToolError(
                "a soapy:// source needs SoapySDR's Python module, which pip does not have; "
                "install conda-forge's soapysdr, or your system's python3-soapysdr"
            ) from error
        self._arguments, self._settings = arguments, settings
        self._device: Any = None
        self._stream: Any = None
        self._buffer = np.empty(_READ_SAMPLES, np.complex64)

    def connect(self) -> None:
        soapy, settings, channel = self._soapy, self._settings, (self._soapy.SOAPY_SDR_RX, 0)
        try:
            self._device = device = soapy.Device(self._arguments)
            if settings.sample_rate is not None:
                device.setSampleRate(*channel, settings.sample_rate)
            if settings.frequency is not None:
                device.setFrequency(*channel, settings.frequency)
            if settings.gain_db is not None:
                device.setGainMode(*channel, False)
                device.setGain(*channel, settings.gain_db)
            self._stream = device.setupStream(channel[0], soapy.SOAPY_SDR_CF32)
            if status := device.activateStream(self._stream):
                raise ConnectionError(f"its stream does not start: {soapy.errToStr(status)}")
        except RuntimeError as error:
            raise ConnectionError(str(error)) from error

    def receive(self) -> bytes:
        wait = round(1e6 * POLL_SECONDS)
        count = self._device.readStream(self._stream, [self._buffer], _READ_SAMPLES, timeoutUs=wait).ret
        self.overflows += count == self._soapy.SOAPY_SDR_OVERFLOW
        if count < 0 and count not in (self._soapy.SOAPY_SDR_TIMEOUT, self._soapy.SOAPY_SDR_OVERFLOW):
            raise ConnectionError(self._soapy.errToStr(count))
        return self._buffer[: max(count, 0)].tobytes()

    def close(self) -> None:
        device, stream, self._device, self._stream = self._device, self._stream, None, None
        if stream is not None:
            device.closeStream(stream)
