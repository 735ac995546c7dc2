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
    """How well one output of a float16 or int8 model agrees with the float32 model's.

    Attributes:
        output: The output's name.
        measure: "top-1", "matched boxes", "pixel labels", "labels" or "PSNR".
        value: The share that stayed the same; for PSNR, the ratio in dB.
        agreement: That value on a scale from 0 to 1.
        compared: How many answers, boxes, pixels or values were compared.
        runtime: The runtime that ran the model.
        interval: The agreement's 95% interval.
    """

    output: str
    measure: str
    value: float
    agreement: float
    compared: int
    runtime: str = ""
    interval: list[float] = field(default_factory=lambda: [0.0, 1.0])

    def __str__(self) -> str:
        if self.measure == PSNR:
            return f"{self.output}: PSNR {self.value:.1f} dB"
        return f"{self.output}: {self.measure} {self.value:.1%} of {self.compared:,}"


@dataclass(frozen=True)
class Latency:
    """The median time of a run in onnxruntime, on one thread of this machine's CPU.

    Attributes:
        float32_ms: The float32 model's, in milliseconds.
        reduced_ms: The float16 or int8 model's.
        is_faster: Whether it saves more than 5%. Less could be noise.
    """

    float32_ms: float
    reduced_ms: float
    is_faster: bool


@dataclass(frozen=True)
class Reduction:
    """How a float16 or int8 model was made, and how well it agrees with the float32 one.

    Attributes:
        type: "float16" or "int8".
        agreement: The lowest agreement among the figures, from 0 to 1.
        min_agreement: The agreement that was needed.
        figures: A figure for each output and runtime.
        calibration_samples: How many samples calibrated it.
        test_samples: How many other samples gave the figures; 0 if the inputs were random.
        kept_in_float32: The layers that were not reduced, each with the reason: "overflow" or "loss
            of agreement".
        float32_size: The float32 model's size, in bytes.
        interval: The agreement's 95% interval.
        search_samples: How many samples chose the layers to keep. For int8, they are those that
            calibrated it.
        latency: How long both models take on this machine.
    """

    type: str
    agreement: float
    min_agreement: float
    figures: list[Figure]
    calibration_samples: int
    test_samples: int
    kept_in_float32: dict[str, str]
    float32_size: int
    interval: list[float] = field(default_factory=lambda: [0.0, 1.0])
    search_samples: int = 0
    latency: Latency | None = None
