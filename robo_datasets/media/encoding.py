"""Video encoder settings. Apart from the encoder, so that planning a job does not load FFmpeg."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any


@dataclass(frozen=True)
class Encoding:
    codec: str
    crf: int
    gop: int | None
    fps: float
    joinable: bool  # without B-frames, which can break joining by packets and slow down seeking

    @property
    def rate(self) -> Fraction:
        return Fraction(self.fps).limit_denominator(1001)

    def pixel_format(self, shape: Sequence[int]) -> str:
        """x264 cannot halve an odd size, and a changed size is a changed picture."""
        return "yuv444p" if self.codec == "h264" and (shape[0] % 2 or shape[1] % 2) else "yuv420p"

    def options(self) -> dict[str, str]:
        options = {"crf": str(self.crf)} | ({"g": str(self.gop)} if self.gop else {})
        if self.codec == "av1":
            return options | {"preset": "12", "svtav1-params": "lp=1"}
        return options | {"preset": "superfast", "tune": "psnr"} | ({"bf": "0"} if self.joinable else {})

    def settings(self) -> dict[str, Any]:
        return {"codec": self.codec, "crf": self.crf, "gop": self.gop, "fps": self.fps}
