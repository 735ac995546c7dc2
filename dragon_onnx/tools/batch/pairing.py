"""Pair each net with its weights.

Layer names and shapes decide what fits. Among those that do, the nearest in the folder tree win.
File names only break a tie, and never so that a net or its weights are left out.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from dragon_onnx.core.errors import Error, ModelError, quoted
from dragon_onnx.core.problems import Code
from dragon_onnx.frontends.outline import ModelOutline, NetOutline, Outline, WeightsOutline
from dragon_onnx.tools.batch.fit import fits, likeness, takes

ALIKE = 0.5  # the likeness from which weights that do not fit were probably meant for the net
AT_HOME = 1  # the distance of what is anywhere under a file's own folder
MOST_TIES = 8  # above this on both sides, converting every pairing would help nobody

Item = TypeVar("Item", bound=Outline)
Pair = tuple[NetOutline, WeightsOutline]


@dataclass(frozen=True)
class ModelFiles:
    """The files of one conversion."""

    file: Outline
    weights: Outline | None = None
    refusal: Error | None = None  # that is certain without trying


def _widening_scopes(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Yield ever wider scopes: the folder, all under it, its parent, all under that, and so on."""
    for outer in (folder, *folder.parents):
        yield from ((outer, False), (outer, True))


def _distance(start: Outline, other: Outline) -> int:
    return next(
        distance
        for distance, (folder, deep) in enumerate(_widening_scopes(start.folder))
        if other.folder == folder or (deep and other.folder.is_relative_to(folder))
    )


class _Places(Generic[Item]):
    def __init__(self, items: Iterable[Item]) -> None:
        self.within: dict[tuple[Path, bool], list[Item]] = {}
        for item in items:
            self.within.setdefault((item.folder, False), []).append(item)
            for folder in (item.folder, *item.folder.parents):
                self.within.setdefault((folder, True), []).append(item)

    def best(
        self, start: Outline, test: Callable[[Item], bool], rank: Callable[[Item], Any]
    ) -> list[Item]:
        """Of the nearest that pass the test, return all that share the lowest rank."""
        for circle in _widening_scopes(start.folder):
            if ranks := {x: rank(x) for x in self.within.get(circle, ()) if test(x)}:
                lowest = min(ranks.values())
                return [x for x in ranks if ranks[x] == lowest]
        return []


def _misfit(net: NetOutline, weights: WeightsOutline) -> tuple[bool, int, int]:
    unused = len(weights.holds.keys() - net.needs.keys())
    return net.is_for_training, unused, len(net.names - weights.names) if weights.names else 0


def _rank(net: NetOutline, weights: WeightsOutline) -> tuple[Any, ...]:
    return *_misfit(net, weights), -len(net.words & weights.words)


def models_among(found: Sequence[Outline], passed_over: dict[Path, str]) -> list[ModelFiles]:
    """Pair the files into models. Skipped files go into `passed_over`, with the reason."""
    nets = _without_inner_nets([x for x in found if isinstance(x, NetOutline)], passed_over)
    weights = [x for x in found if isinstance(x, WeightsOutline)]
    wholes = [x for x in found if isinstance(x, ModelOutline)]
    pairs = _without_training_twins(_fitting(nets, weights), passed_over)
    served = {net for net, _ in pairs}
    lone = [net for net in nets if net not in served and net.path not in passed_over]
    lone = _without_copies(lone, nets, wholes, passed_over)
    misses = _near_misses(lone, weights, {x for _, x in pairs}) + _local_near_misses(pairs, weights)
    pairs = _without_distant_weights(pairs, misses)
    taken = {x for pair in pairs for x in pair}
    models = [
        *_unless_countless(pairs),
        *(ModelFiles(x) for x in (*lone, *wholes) if x not in taken),
    ]
    for file in (x for x in weights if x not in taken):
        if file.has_net or file.is_damaged:
            models.append(ModelFiles(file))
        elif not file.may_be_data:
            passed_over[file.path] = "it holds weights, but no net fits them"
    return sorted(models, key=lambda x: (x.file.path, (x.weights or x.file).path))


def _without_inner_nets(nets: list[NetOutline], passed_over: dict[Path, str]) -> list[NetOutline]:
    outers = {path: outer for outer in nets for path in outer.stands_for}
    for net in nets:
        if outer := outers.get(net.path.resolve()):
            passed_over[net.path] = f"it is read through {outer.path.name}, which has its stages"
    return [net for net in nets if net.path not in passed_over]


def _fitting(nets: list[NetOutline], weights: list[WeightsOutline]) -> list[Pair]:
    """Each file of weights chooses its nets; then each net that is left over chooses weights."""
    net_places, pairs = _Places(nets), list[Pair]()
    namesakes: dict[tuple[Path, str], list[NetOutline]] = {}
    for net in nets:
        namesakes.setdefault((net.folder, net.stem), []).append(net)

    def nets_for(file: WeightsOutline) -> list[NetOutline]:
        # Nothing beats an exact fit with the same name, so a large folder needs no search.
        named = namesakes.get((file.folder, file.stem), ())
        flawless = [net for net in named if fits(net, file) and not any(_misfit(net, file))]
        return flawless or net_places.best(file, lambda x: fits(x, file), lambda x: _rank(x, file))

    pairs += [(net, file) for file in weights for net in nets_for(file)]
    claims = {x: _distance(x, net) for net, x in pairs if not net.is_for_training}
    served, weights_places = {net for net, _ in pairs}, _Places(weights)

    def weights_for(net: NetOutline) -> list[WeightsOutline]:
        return weights_places.best(
            net,
            lambda x: fits(net, x) and (x not in claims or _distance(x, net) <= claims[x]),
            lambda x: _rank(net, x),
        )

    return pairs + [(net, x) for net in nets if net not in served for x in weights_for(net)]


def _without_training_twins(pairs: list[Pair], passed_over: dict[Path, str]) -> list[Pair]:
    deployed = {weights: net for net, weights in pairs if not net.is_for_training}
    kept = [(net, x) for net, x in pairs if not (net.is_for_training and x in deployed)]
    served = {net for net, _ in kept}
    for net, weights in pairs:
        if net not in served:
            passed_over[net.path] = f"it is the training net of {deployed[weights].path.name}"
    return kept


def _without_copies(
    lone: list[NetOutline],
    nets: list[NetOutline],
    wholes: list[ModelOutline],
    passed_over: dict[Path, str],
) -> list[NetOutline]:
    """Leave out a net without weights that only repeats a model beside it."""
    beside = _Places([*wholes, *(net for net in nets if not net.is_for_training)]).within
    for net in lone:
        for other in beside.get((net.folder, False), ()):
            if isinstance(other, NetOutline) and net.is_for_training:
                if len(other.required & net.required) >= ALIKE * len(other.required) > 0:
                    passed_over[net.path] = f"it is the training net of {other.path.name}"
            elif isinstance(other, ModelOutline) and net.names and net.names <= other.names:
                passed_over[net.path] = f"{other.path.name} holds these layers, with weights"
    return [net for net in lone if net.path not in passed_over]


def _near_misses(
    nets: list[NetOutline], weights: list[WeightsOutline], taken: set[WeightsOutline]
) -> list[Pair]:
    """Pair an unmatched net with its likeliest weights, so that the refusal says what differs.

    An outline can also be too strict, as for a custom layer, so the conversion decides.
    """
    places = _Places(weights)

    def likeliest(net: NetOutline) -> list[WeightsOutline]:
        def could_be(x: WeightsOutline) -> bool:
            is_beside = x.folder == net.folder
            if not takes(net, x) or (x in taken and not is_beside):
                return False
            if x.is_damaged or (net.is_ordered and x not in taken and is_beside):
                return x.folder.is_relative_to(net.folder)
            return likeness(net, x) >= ALIKE

        best = places.best(
            net, could_be, lambda x: (x in taken, -likeness(net, x), -len(net.words & x.words))
        )
        return best[:1] if best and (best[0] in taken or best[0].is_damaged) else best

    wanting = [net for net in nets if net.required or net.is_unread or any(net.needs.values())]
    return [(net, x) for net in wanting for x in likeliest(net)]


def _local_near_misses(pairs: list[Pair], weights: list[WeightsOutline]) -> list[Pair]:
    """Find near misses in the net's own folder, which distant weights must not hide."""
    taken, nearest = {x for _, x in pairs}, _nearest(pairs)
    away = [net for net, distance in nearest.items() if distance > AT_HOME]
    misses = _near_misses(away, [x for x in weights if x not in taken], set())
    return [(net, x) for net, x in misses if _distance(net, x) < nearest[net]]


def _nearest(pairs: Iterable[Pair]) -> dict[NetOutline, int]:
    nearest: dict[NetOutline, int] = {}
    for net, weights in pairs:
        distance = _distance(net, weights)
        nearest[net] = min(distance, nearest.get(net, distance))
    return nearest


def _without_distant_weights(pairs: list[Pair], near_misses: list[Pair]) -> list[Pair]:
    """Drop a pair if the net has nearer weights and these probably belong to another net."""
    nearest = _nearest(pairs + near_misses)
    wanted = {weights: _distance(weights, net) for net, weights in near_misses}

    def is_another_nets(net: NetOutline, weights: WeightsOutline) -> bool:
        is_wanted = weights in wanted and wanted[weights] < _distance(weights, net)
        has_other_layers = bool(weights.names and net.names - weights.names)
        return (is_wanted or has_other_layers) and _distance(net, weights) > nearest[net]

    return [pair for pair in pairs if not is_another_nets(*pair)] + near_misses


def _unless_countless(pairs: list[Pair]) -> Iterator[ModelFiles]:
    alternatives = Counter(weights for _, weights in pairs)
    choices: dict[NetOutline, list[WeightsOutline]] = {}
    for net, weights in pairs:
        choices.setdefault(net, []).append(weights)
    for net, files in choices.items():
        if sum(alternatives[x] > MOST_TIES for x in files) <= MOST_TIES:
            yield from (ModelFiles(net, x) for x in files)
            continue
        refusal = ModelError(
            f"{quoted(x.path.name for x in files)} all fit {net.path}, and many other nets as well",
            "Give each net and its weights the same name, or a folder of their own.",
            Code.AMBIGUOUS,
        )
        yield ModelFiles(net, None, refusal)
