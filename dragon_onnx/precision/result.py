"""What is reported of a model in a lower precision."""

from __future__ import annotations

from dataclasses import dataclass, field

TOP_1, BOXES, PIXEL_LABELS, LABELS, PSNR = (
    "top-1",
    "matched boxes",
    "pixel labels",
    "labels",
    "PSNR",
)


@dataclass(frozen=True)
class Figure:
    """How one output agrees with the float32 model's, in its task's own terms."""

    output: str
    measure: str  # "top-1", "matched boxes", "pixel labels", "labels" or "PSNR"
    value: float  # a share; for PSNR, in dB
    agreement: float  # the same on a scale from 0 to 1
    compared: int  # how many answers, boxes, pixels or values
    runtime: str = ""
    interval: list[float] = field(default_factory=lambda: [0.0, 1.0])  # of the agreement, at 95%

    def __str__(self) -> str:
        if self.measure == PSNR:
            return f"{self.output}: PSNR {self.value:.1f} dB"
        return f"{self.output}: {self.measure} {self.value:.1%} of {self.compared:,}"


@dataclass(frozen=True)
class Reduction:
    """How a float16 or int8 model was made, and how well it agrees with the float32 one."""

    type: str
    agreement: float  # the lowest among the figures
    min_agreement: float
    figures: list[Figure]
    calibration_samples: int
    test_samples: int  # used only for the figures; 0 for random inputs
    kept_in_float32: dict[str, str]  # layers, each with the reason
    float32_size: int  # in bytes
    interval: list[float] = field(default_factory=lambda: [0.0, 1.0])  # of the agreement, at 95%
    search_samples: int = 0  # that chose the layers to keep; for int8, those that calibrated it
