"""Compare the outline of a net with that of a file of weights."""

from __future__ import annotations

from dragon_onnx.frontends.outline import Need, NetOutline, Shapes, WeightsOutline


def takes(net: NetOutline, weights: WeightsOutline) -> bool:
    """Whether the net can take weights of this kind."""
    return not weights.kinds or bool(net.frontend and net.frontend.weights_kind in weights.kinds)


def fits(net: NetOutline, weights: WeightsOutline) -> bool:
    holds = weights.holds
    if net.is_unread or not takes(net, weights) or not net.required <= holds.keys():
        return False
    if net.is_ordered:
        return len(holds) == len(net.needs) > 0
    if net.takes_examples and not net.required and weights.folder != net.folder:
        return False  # it could only take its inputs' shapes, and many graphs read an `x`
    shared = net.needs.keys() & holds.keys()
    return bool(shared) and all(_meets(holds[name], net.needs[name]) for name in shared)


def likeness(net: NetOutline, weights: WeightsOutline) -> float:
    """Return the fraction of names in common, for weights that do not fit."""
    wanted, holds = net.required or net.needs.keys(), weights.holds.keys()
    share = len(holds & wanted) / max(len(holds if net.is_unread else wanted), 1)
    if net.is_ordered and net.names:
        return max(share, len(net.names & weights.names) / len(net.names))
    return share


def _meets(held: Shapes | None, need: Need) -> bool:
    if held is None or need is None:
        return True
    return need in (1, *held[0]) if isinstance(need, int) else held == need
