"""Video encoder settings. Apart from the encoder, so that planning a job does not load FFmpeg."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

from robo_datasets.options import VideoOptions


@dataclass(frozen=True)
class VideoSettings:
    codec: str
    crf: int
    gop: int | None
    fps: float
    joinable: bool  # without B-frames, which can break joining by packets and slow down seeking

    @classmethod
    def for_viewing(cls, options: VideoOptions, fps: float) -> Self:
        """For videos that are read from start to end."""
        codec = options.codec or "h264"
        crf = {"h264": 14, "av1": 20}[codec] if options.crf is None else options.crf
        return cls(codec, crf, options.gop, fps, joinable=False)

    @classmethod
    def for_training(cls, options: VideoOptions, fps: float) -> Self:
        """Training reads single frames at random, so keyframes are close together. AV1's are lerobot's own settings."""
        codec = options.codec or "h264"
        crf, gop = {"h264": (22, 4), "av1": (30, 2)}[codec]
        return cls(codec, crf if options.crf is None else options.crf, options.gop or gop, fps, joinable=True)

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
        # x264's fastest preset, plus the few tools that earn their time on robot footage.
        # It has no macroblock tree, which with AVX-512 reads uninitialised memory and so varies the bytes.
        tools = "deblock=0,0" if self.joinable else "deblock=0,0:subme=1:bframes=3:pbratio=1.2:8x8dct=1"
        return options | {"preset": "ultrafast", "tune": "psnr", "x264-params": tools}

    def as_json(self) -> dict[str, Any]:
        return {"codec": self.codec, "crf": self.crf, "gop": self.gop, "fps": self.fps}
