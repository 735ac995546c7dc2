"""Compare the reference run, and then the export, with numbers from a real framework."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.errors import VerificationError, located
from dragon_onnx.core.graph import Array, Graph, Tensor, ancestors
from dragon_onnx.core.problems import Code, Origin
from dragon_onnx.core.sizes import show
from dragon_onnx.core.tolerance import error_of, tolerance_for
from dragon_onnx.verify.compare import Difference, follow, jitter, least_scale_of, replay
from dragon_onnx.verify.session import Session
from dragon_onnx.verify.test_case import TestCase, random_tensors, watched
from dragon_onnx.verify.whole_model import ALL_NOISE, WholeModel

_TIE_BREAKS = 16  # runs with other roundings, in which a near-tie may fall the other way


@dataclass(frozen=True)
class Against:
    """How well the export agreed with the real framework, or with recorded numbers.

    Attributes:
        framework: Its name and version; None if a recording does not say.
        python: The interpreter that ran it, for `against`.
        file: The recording, for `expect`.
        max_error: The largest error of an output, as a fraction of its largest value. Where
            rounding or a tie explains a larger one, the last layers' own error.
        outputs: The outputs that were compared.
        inner_tensors: How many tensors were compared besides the outputs.
        input_shapes: The inputs' shapes, for each run.
        not_compared: The outputs that are random, are states, or were not recorded.
        answers: The options that the numbers chose, such as `{"fork": "BVLC/caffe"}`.
    """

    framework: str | None
    python: str | None
    file: str | None
    max_error: float
    outputs: list[str]
    inner_tensors: int
    input_shapes: list[dict[str, tuple[int, ...]]]
    not_compared: list[str]
    answers: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class RealRun:
    """What a framework computed from the feeds. A feed may lie behind steps that we added."""

    graph: Graph
    feeds: Mapping[Tensor, Array]
    results: Mapping[Tensor, Array]
    origins: Mapping[Tensor, Origin] = field(default_factory=dict)  # where not the producer's

    @classmethod
    def of_outputs(
        cls, graph: Graph, feeds: Mapping[Tensor, Array], outputs: Sequence[Array | None]
    ) -> RealRun:
        pairs = zip(graph.outputs.values(), outputs)
        return cls(graph, feeds, {x: np.asarray(y, x.dtype) for x, y in pairs if y is not None})

    @property
    def feeds_the_export(self) -> bool:
        return all(x in self.feeds for x in self.graph.inputs.values())

    def comparable(self) -> dict[Tensor, Array]:
        random = random_tensors(self.graph)
        return {x: y for x, y in self.results.items() if x not in random}


@dataclass(frozen=True)
class Evidence:
    title: str  # how messages name it
    hint: str  # for a mismatch
    runs: Callable[[], Iterable[RealRun]]  # they can be large, so they come one at a time
    framework: str | None = None
    python: str | None = None
    file: str | None = None


@dataclass
class Agreement:
    """What is kept of the runs, once the reference run has agreed with them."""

    evidence: Evidence
    runs: list[RealRun] = field(default_factory=list)  # with only their outputs
    errors: list[dict[str, float]] = field(default_factory=list)  # of each, by output
    inner: set[str] = field(default_factory=set)

    @property
    def settled(self) -> set[str]:
        """The tensors that have agreed in some run."""
        return self.inner | {x.name for run in self.runs for x in run.results}

    def add(self, run: RealRun, errors: Mapping[Tensor, float]) -> None:
        outputs = {name: x for name, x in run.graph.outputs.items() if x in errors}
        self.runs.append(
            RealRun(run.graph, run.feeds, {x: run.results[x] for x in outputs.values()})
        )
        self.errors.append({name: errors[x] for name, x in outputs.items()})
        self.inner.update(x.name for x in errors.keys() - set(outputs.values()))

    def summary(self) -> Against:
        compared = {name for errors in self.errors for name in errors}
        names = list(self.runs[0].graph.outputs) if self.runs else []
        return Against(
            self.evidence.framework,
            self.evidence.python,
            self.evidence.file,
            max((x for errors in self.errors for x in errors.values()), default=0.0),
            [name for name in names if name in compared],
            len(self.inner),
            [{x.name: value.shape for x, value in run.feeds.items()} for run in self.runs],
            [name for name in names if name not in compared],
        )


def require_reference_agrees(evidence: Evidence) -> Agreement:
    agreement = Agreement(evidence)
    for run in evidence.runs():
        agreement.add(run, reference_errors(run, agreement))
    return agreement


def reference_errors(run: RealRun, agreement: Agreement) -> dict[Tensor, float]:
    """Raise VerificationError at the first tensor that neither rounding nor a tie explains."""
    real = run.comparable()
    differences = replay(list(real), run.feeds, real, in_runtime=False)
    ends = set(run.graph.outputs.values())
    errors = {x: found.error for x, found in differences.items()}
    for x in sorted(differences, key=lambda x: x.producer.order if x.producer else -1):
        found = differences[x]
        if found.agrees and not (x in ends and found.error >= ALL_NOISE):
            continue
        outcomes = _with_ties_broken(x, run, real)
        if _each_value_occurs(real[x], outcomes):
            errors[x] = 0
        elif x.name in agreement.settled and _differs_only_in_ties(real[x], outcomes):
            del errors[x]  # too many ties to try, and an earlier run has checked this layer
        else:
            raise _mismatch(run, x, found, agreement.evidence)
    return errors


def _with_ties_broken(x: Tensor, run: RealRun, real: Mapping[Tensor, Array]) -> list[Array]:
    """Return our values for a tensor under several roundings, if it follows from a choice."""
    nodes = ancestors([x], stop=lambda other: other is not x and other in real)
    choices = [node for node in nodes if node.op.discrete]
    known = {**run.feeds, **{other: y for other, y in real.items() if other is not x}}
    read = {other for node in nodes for other in node.reads}
    outcomes = []
    for seed in range(_TIE_BREAKS) if choices else ():
        rng = np.random.default_rng(seed)
        moved = {k: jitter(y, rng) if seed and k in read else y for k, y in known.items()}
        outcomes.append(follow([x], moved, {x: real[x]}, rng if seed else None)[x])
    return outcomes


def _is_close(theirs: Array, ours: Array) -> Array:
    scale = np.abs(theirs[np.isfinite(theirs)].astype(np.float64)).max(initial=0)
    return np.isclose(ours, theirs, 0, tolerance_for(ours.dtype) * scale, equal_nan=True)


def _each_value_occurs(theirs: Array, outcomes: Sequence[Array]) -> bool:
    matches = [_is_close(theirs, ours) for ours in outcomes if ours.shape == theirs.shape]
    return bool(matches) and bool(np.any(matches, axis=0).all())


def _differs_only_in_ties(theirs: Array, outcomes: Sequence[Array]) -> bool:
    """A tie in a selection of rows moves all later rows, so only the values before it count."""
    if not outcomes:
        return False
    first = outcomes[0]
    if any(ours.shape != first.shape for ours in outcomes):
        return True
    is_steady = np.all([_is_close(first, ours) for ours in outcomes], axis=0).ravel()
    if is_steady.all() or theirs.ndim != first.ndim:
        return False
    count = min(int(is_steady.argmin()), theirs.size)
    return bool(_is_close(theirs.ravel()[:count], first.ravel()[:count]).all())


def _mismatch(run: RealRun, x: Tensor, found: Difference, evidence: Evidence) -> VerificationError:
    origin = run.origins.get(x) or (x.producer.origin if x.producer else None)
    known = {*run.results, *run.feeds} - {x}
    nodes = ancestors([x], stop=lambda other: other in known or other.constant)
    earlier = list(dict.fromkeys(node.origin for node in nodes if node.origin != origin))
    place = str(origin or "an output")
    if earlier:
        place += f", or an unrecorded layer before it, from {earlier[0]} on"
    ours, theirs = found.shapes
    how = found.how() if ours == theirs else f"in shape: ours is {show(ours)}, not {show(theirs)}"
    hint = evidence.hint
    if found.agrees:
        how = f"by {found.error:.2g} of its largest value"
        hint = "On these inputs the model amplifies rounding errors. Use realistic ones."
    inputs = ", ".join(f"{x.name} {show(value.shape)}" for x, value in run.feeds.items())
    error = VerificationError(
        f"verification failed: the first to differ from {evidence.title} is {place}. Its result "
        f"{x.name!r} differs {how}, for the inputs {inputs}",
        hint,
        Code.MISMATCH,
    )
    return located(error, origin=origin)


def require_export_agrees(agreement: Agreement, sessions: Sequence[Session]) -> None:
    """Run the file on the real runs' inputs, and note its own errors in the agreement."""
    for session in sessions:
        with closing(session):
            for run, errors in zip(agreement.runs, agreement.errors):
                if run.feeds_the_export:
                    _check_file(session, run, errors, agreement.evidence)


def _check_file(
    session: Session, run: RealRun, errors: dict[str, float], evidence: Evidence
) -> None:
    graph, feeds = run.graph, dict(run.feeds)
    found, is_close = session.run(TestCase(graph, feeds, run.results), ()), True
    for name in errors:
        x = graph.outputs[name]
        real, ours = run.results[x], found[x].value
        if real.shape == ours.shape and (np.isnan(ours) & np.isfinite(real)).any():
            raise VerificationError(
                f"verification failed: the output {name!r} has NaN, where {evidence.title} has a "
                "number",
                evidence.hint,
                Code.MISMATCH,
            )
        error = error_of(np.asarray(real, x.dtype), ours, least_scale_of(x))
        if error <= tolerance_for(x.dtype):
            errors[name] = max(errors[name], error)
        else:
            is_close = False
    if not is_close:  # a tie or rounding, if the file follows the reference run as the real one did
        expected = reference.run(watched(graph, session.tensors.inner), feeds)
        WholeModel(session).errors([TestCase(graph, feeds, expected)])
