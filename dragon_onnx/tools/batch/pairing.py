"""Pair each net with its weights.

Where the rules do not decide, the user names the weights.
"""

from __future__ import annotations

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

Item = TypeVar("Item", bound=Outline)
Pair = tuple[NetOutline, WeightsOutline]


@dataclass(frozen=True)
class ModelFiles:
    """The files of one conversion."""

    file: Outline
    weights: Outline | None = None
    refusal: Error | None = None  # that is certain without trying
    choices: tuple[Path, ...] = ()  # the weights among which the rules cannot decide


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


def _rank(net: NetOutline, weights: WeightsOutline) -> tuple[int, ...]:
    """Put first a deploy file, then the closest layers, then the closest file name."""
    unused = len(weights.holds.keys() - net.needs.keys())
    lacking = len(net.names - weights.names) if weights.names else 0
    shared = len(net.words & weights.words)
    return net.is_for_training, unused, lacking, net.stem != weights.stem, -shared


def models_among(found: Sequence[Outline], passed_over: dict[Path, str]) -> list[ModelFiles]:
    """Pair the files into models. Skipped files go into `passed_over`, with the reason."""
    nets = _without_inner_nets([x for x in found if isinstance(x, NetOutline)], passed_over)
    weights = [x for x in found if isinstance(x, WeightsOutline)]
    wholes = [x for x in found if isinstance(x, ModelOutline)]
    first, second = _fitting(nets, weights)
    pairs = _without_training_twins(first + second, passed_over)
    served = {net for net, _ in pairs}
    lone = [net for net in nets if net not in served and net.path not in passed_over]
    lone = _without_copies(lone, nets, wholes, passed_over)
    pairs += _near_misses(lone, weights, {x for _, x in pairs})
    taken = {x for pair in pairs for x in pair}
    models = [
        *_decided(pairs, set(second), [x for x in weights if x not in taken]),
        *(ModelFiles(x) for x in (*lone, *wholes) if x not in taken),
    ]
    for file in (x for x in weights if x not in taken):
        if file.has_net or file.is_damaged:
            models.append(ModelFiles(file))
        elif not file.may_be_data:
            passed_over[file.path] = "it holds weights, but no net takes them"
    return sorted(models, key=lambda x: (x.file.path, (x.weights or x.file).path))


def _without_inner_nets(nets: list[NetOutline], passed_over: dict[Path, str]) -> list[NetOutline]:
    outers = {path: outer for outer in nets for path in outer.stands_for}
    for net in nets:
        if outer := outers.get(net.path.resolve()):
            passed_over[net.path] = f"it is read through {outer.path.name}, which has its stages"
    return [net for net in nets if net.path not in passed_over]


def _fitting(
    nets: list[NetOutline], weights: list[WeightsOutline]
) -> tuple[list[Pair], list[Pair]]:
    """Each file of weights chooses its nets; then each net that is left over chooses weights."""
    net_places = _Places(nets)
    staying = {
        x
        for x in weights
        if any(
            not net.is_for_training and _nearly_fits(net, x)
            for net in net_places.within.get((x.folder, False), ())
        )
    }

    def may_pair(net: NetOutline, file: WeightsOutline) -> bool:
        return (file not in staying or net.folder == file.folder) and fits(net, file)

    def nets_for(file: WeightsOutline) -> list[NetOutline]:
        return net_places.best(file, lambda x: may_pair(x, file), lambda x: _rank(x, file))

    chosen = {file: nets_for(file) for file in weights}
    pairs = [(net, x) for x in weights for net in chosen[x]]
    at_home = {(net, x) for net, x in pairs if x.folder.is_relative_to(net.folder)}
    supplied = {net for net, _ in at_home}
    # Stray weights that fit several nets must not unsettle those that have their own.
    pairs = [
        (net, x)
        for net, x in pairs
        if len(chosen[x]) == 1 or net not in supplied or (net, x) in at_home
    ]
    claims = {x: _distance(x, net) for net, x in pairs if not net.is_for_training}
    served, weights_places = {net for net, _ in pairs}, _Places(weights)

    def weights_for(net: NetOutline) -> list[WeightsOutline]:
        return weights_places.best(
            net,
            lambda x: may_pair(net, x) and (x not in claims or _distance(x, net) <= claims[x]),
            lambda x: _rank(net, x),
        )

    return pairs, [(net, x) for net in nets if net not in served for x in weights_for(net)]


def _nearly_fits(net: NetOutline, weights: WeightsOutline) -> bool:
    return takes(net, weights) and likeness(net, weights) >= ALIKE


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


def _decided(
    pairs: list[Pair], second_choices: set[Pair], spare: list[WeightsOutline]
) -> Iterator[ModelFiles]:
    """Yield the pairs, but one refusal for a net whose weights may as well be others."""
    choices: dict[NetOutline, list[WeightsOutline]] = {}
    owners: dict[WeightsOutline, set[NetOutline]] = {}
    for net, weights in pairs:
        choices.setdefault(net, []).append(weights)
        owners.setdefault(weights, set()).update([] if (net, weights) in second_choices else [net])
    for net, files in choices.items():
        rivals = []
        if all(_distance(net, x) > AT_HOME for x in files):
            beside = (x for x in spare if x.folder == net.folder and takes(net, x))
            rivals = [x for x in beside if x.is_damaged or _nearly_fits(net, x)]
        if not rivals and (len(files) == 1 or all(owners[x] <= {net} for x in files)):
            yield from (ModelFiles(net, x) for x in files)
            continue
        paths = tuple(x.path for x in files + rivals)
        refusal = ModelError(
            f"the weights of {net.path} could be any of {quoted(x.as_posix() for x in paths)}",
            "Name them with the key `weights` in a --settings file. Or give each net and its "
            "weights the same name, or a folder of their own.",
            Code.AMBIGUOUS,
        )
        yield ModelFiles(net, None, refusal, paths)
