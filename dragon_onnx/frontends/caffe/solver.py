"""Read a solver's file: the net that it tests, its test state, and where its files are."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dragon_onnx.core.errors import ModelError, quoted, refusal
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import schemas
from dragon_onnx.formats.binding import bind
from dragon_onnx.formats.textproto import Entry, to_plain
from dragon_onnx.frontends.caffe.reader import NetDef
from dragon_onnx.frontends.caffe.training import active_layers

if TYPE_CHECKING:
    from dragon_onnx.frontends.caffe.options import CaffeOptions

_TEST_NETS = ("test_net_param", "test_net")  # in the order in which Caffe numbers them
_SHARED_NETS = ("net", "net_param")
_TRAIN_NETS = ("train_net", "train_net_param")
_NetState = schemas.message_class("caffe.NetState")


def is_solver(entries: list[Entry]) -> bool:
    fields = (*_TEST_NETS, *_SHARED_NETS, *_TRAIN_NETS, "base_lr", "snapshot_prefix")
    return any(entry.name in fields for entry in entries)


@dataclass(frozen=True)
class Solver:
    path: Path
    entries: list[Entry]

    def _named(self, *names: str) -> list[Entry]:
        return [entry for name in names for entry in self.entries if entry.name == name]

    def _nets(self) -> list[Entry]:
        """Return the nets that are tested; failing those, the one that is trained."""
        own, shared = self._named(*_TEST_NETS), self._named(*_SHARED_NETS)[:1]
        if len(self._named("test_iter")) > len(own):  # the rest go to the shared net
            return own + shared or self._named(*_TRAIN_NETS)[:1]
        return own or shared or self._named(*_TRAIN_NETS)[:1]

    def net(self) -> Path | list[Entry]:
        """Return the file that the solver names as its net, or the net that it holds."""
        nets = self._nets()
        if not nets:
            raise ModelError(f"the solver {self.path} names no net")
        if any(to_plain(net.value) != to_plain(nets[0].value) for net in nets):
            lines = ", ".join(str(net.line) for net in nets)
            raise ModelError(
                f"the solver {self.path} tests several nets, on the lines {lines}",
                "Give the file of the net that you want, in place of the solver.",
                code=Code.AMBIGUOUS,
            )
        if isinstance(nets[0].value, list):
            return nets[0].value
        written = _path_in(nets[0])
        if written.is_file():  # as in Caffe, the current folder comes first
            return written
        found = {path.resolve(): path for path in self._elsewhere(written) if path.is_file()}
        if len({path.read_bytes() for path in found}) == 1:
            return next(iter(found.values()))
        where = f"could be {quoted(map(str, found.values()))}" if found else "does not exist"
        raise ModelError(
            f"the solver {self.path} names the net {written}, which {where}",
            "Run this in the folder where Caffe was started, or give the net's file itself.",
            code=Code.UNREADABLE_FILE,
        )

    def _elsewhere(self, written: Path) -> Iterator[Path]:
        """Yield other places to look: Caffe may have run elsewhere, or files were moved."""
        yield from (folder / written for folder in self._likely_starts()[1:])
        yield self.path.parent / written.name

    def _likely_starts(self) -> list[Path]:
        return [Path(), self.path.parent, *self.path.resolve().parents[1:]]

    def places_of(self, written: Path) -> list[Path]:
        """Return where a path of this solver's may lead, the likeliest first.

        Where the net is found shows where Caffe was started. No other folder above the solver
        is tried, since it may hold another run's files.
        """
        nets = self._named(*_SHARED_NETS, *_TRAIN_NETS, *_TEST_NETS)
        net = next((_path_in(x) for x in nets if not isinstance(x.value, list)), None)
        if net is not None and not net.is_absolute():
            for folder in self._likely_starts():
                if (folder / net).is_file():
                    return [folder / written]
            if written.is_relative_to(net.parent):  # the files were moved together
                return [self.path.parent / written.relative_to(net.parent)]
        return [written, self.path.parent / written]

    def apply_state(self, net: NetDef, options: CaffeOptions) -> None:
        """Give the net the solver's `test_state`. --stage and --level choose one, or replace it."""
        states = [self._state(entry, net) for entry in self._named("test_state")]
        if options.stages or options.level is not None:
            stages = {*net.message.state.stage, *options.stages} - {""}
            fitting = [state for state in states if set(state.stage) == stages]
            states = fitting if options.stages or len(states) > 1 else states
        layers = []
        for state in states or [self._state(None, net)]:
            net.message.state.CopyFrom(state)
            net.level = state.level
            layers.append(active_layers(net, options))
        if any([x.origin for x in other] != [x.origin for x in layers[0]] for other in layers):
            choices = [
                " ".join(f"--stage {stage}" for stage in state.stage or ['""'])
                + (f" --level {state.level}" if state.level else "")
                for state in states
            ]
            raise ModelError(
                f"the solver {self.path} has several test_state, which choose different layers",
                f"Say which you want: {', or '.join(choices)}",
                code=Code.AMBIGUOUS,
            )

    def _state(self, entry: Entry | None, net: NetDef) -> Any:
        state = _NetState()
        if entry is not None:
            if not isinstance(entry.value, list):
                raise ModelError(f"{self.path}, line {entry.line}: test_state needs braces")
            if unknown_fields := bind(entry.value, state):
                raise refusal(
                    f"cannot read {self.path}", [unknown.problem() for unknown in unknown_fields]
                )
        merged = _NetState()
        merged.CopyFrom(net.message.state)
        merged.MergeFrom(state)
        return merged


def _path_in(entry: Entry) -> Path:
    return Path(str(to_plain(entry.value)).replace("\0", ""))
