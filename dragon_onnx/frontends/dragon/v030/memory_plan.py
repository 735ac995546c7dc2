"""Find the operators whose tensors Dragon 0.3.0 may damage at an `optimization` of 2 or 3.

Level 2 lets an operator work in the memory of a result that no other operator reads, even if that
is an output, is broadcast, or is a part of another tensor. Outside training, level 3 first renames
most results to shared buffers, which leaves that to the tensors that keep their names.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from dragon_onnx.frontends.dragon.steps import OperatorStep

_IN_PLACE = """
    Add Affine Assign BiasAdd BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast Ceil DepthToSpace Div
    DropBlock DropPath Dropout Elu Exp Flatten Floor GradientStop HardSigmoid Identity Log
    LogSoftmax Mul Neg Reciprocal Relu Reshape Round Rsqrt ScatterAdd ScatterElements Selu Sigmoid
    Sign Softmax SpaceToDepth Sqrt Squeeze Sub Tanh Transpose Trilu Unsqueeze Where
"""
# These use a buffer if their input is their output, but not if the two only share their memory.
_REARRANGING = ("DepthToSpace", "SpaceToDepth", "Transpose")
# A tensor gives borrowed memory back at its second write, and so loses its values.
_WRITING_TWICE = ("Assign", "ScatterAdd", "ScatterElements")


def note_memory_plan(operators: Sequence[OperatorStep], outputs: Sequence[str], level: int) -> None:
    """Mark the operators that are unsafe, and the inputs whose memory the others may work in."""
    if level < 2:
        return
    reads = Counter(name for op in operators for name in op.inputs)
    written = {name for op in operators for name in op.outputs}
    rewritten = {name for op in operators for name in op.writes if name in op.inputs}
    named, seen = set(outputs), set[str]()
    for op in operators:
        if level == 2 or op.training or not op.inputs or op.origin.type == "Shape":
            named.update(op.outputs)
        named.update(set(op.inputs) - seen)
        fresh = set(op.outputs) - set(op.inputs)
        lent = [x for x in set(op.inputs) - set(op.outputs) if x in written and reads[x] == 1]
        op.level = level
        if op.origin.type in _IN_PLACE.split() and named & fresh:
            op.lent = named.intersection(lent)
        is_view = op.origin.type == "Split" and "copy" in op.given and not op.given["copy"].i
        cannot_borrow = op.origin.type in _REARRANGING + _WRITING_TWICE or fresh & rewritten
        op.is_unsafe = bool((op.lent and cannot_borrow) or is_view or fresh & seen)
        seen.update(op.inputs, op.outputs)
    # Dragon also runs the borrowers that no output needs, so an output's own operator is marked.
    overwritten = {name for op in operators for name in op.lent}.intersection(outputs)
    for op in operators:
        op.is_unsafe |= not overwritten.isdisjoint(op.outputs)
