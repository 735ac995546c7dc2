"""Share out the samples: those that shape a reduced model are not those that judge it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from dragon_onnx.samples.sets import Batch

Reader = Callable[[Sequence[int]], Iterable[Batch]]  # of the samples at those places


@dataclass(frozen=True)
class Samples:
    """Inputs to run the model on. Random ones have no class and no boxes."""

    places: range
    read: Reader
    is_random: bool

    def batches(self) -> Iterable[Batch]:
        return self.read(self.places)

    @property
    def count(self) -> int:
        """How many of the user's there are."""
        return 0 if self.is_random else len(self.places)


@dataclass(frozen=True)
class Evidence:
    whole: Samples
    tuning: Samples  # for calibration, and for the search for layers to keep in float32
    test: Samples  # for the figures and the verdict, and nothing else


def shared_out(whole: Samples, shuffled: Callable[[Batch], Batch]) -> Evidence:
    """If there are no two samples, the search gets the same values in a random order."""
    if whole.count < 2:
        noise = Samples(whole.places, lambda places: map(shuffled, whole.read(places)), True)
        return Evidence(whole, noise, whole)
    # Alternate samples, since a folder's names often sort by class or by time.
    tuning, test = (replace(whole, places=whole.places[first::2]) for first in (0, 1))
    return Evidence(whole, tuning, test)
