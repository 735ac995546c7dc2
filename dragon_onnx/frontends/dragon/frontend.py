"""GraphDefs of both of Dragon's generations, as text, as bytes or in memory."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from dragon_onnx.core.errors import Error
from dragon_onnx.core.graph import constant
from dragon_onnx.formats import caffemodel, files, tensor_files
from dragon_onnx.frontends.dragon import outline
from dragon_onnx.frontends.dragon.options import DRAGON_030, DRAGON_2019, DragonOptions
from dragon_onnx.frontends.frontend import (
    Frontend,
    ModelFile,
    SupportedLayer,
    Weights,
    is_binary_protobuf,
    note_of,
    opens_message,
    title_of,
)
from dragon_onnx.frontends.outline import Outline, Reader
from dragon_onnx.lowering.source import Source

# Every conversion imports this module, so the operators wait until a graph is read.
if TYPE_CHECKING:
    from dragon_onnx.frontends.dragon.reader import GraphFile


class Dragon(Frontend[DragonOptions]):
    formats: ClassVar = {DRAGON_2019: "Dragon 2019", DRAGON_030: "Dragon 0.3.0"}
    options = DragonOptions
    model_suffixes = (".metatxt",)
    weights_kind = tensor_files.KIND

    def sniff(self, path: Path, start: bytes) -> bool:
        is_snapshot = tensor_files.snapshot_format(start) in ("pickle", "npz")
        return is_snapshot or is_binary_protobuf(start) or opens_message(path, start, b"op")

    def outline(self, file: ModelFile, read: Reader) -> Outline | None:
        if found := outline.snapshot(file):
            return found
        try:
            is_graph = self.recognises(file)
        except Error:
            is_graph = opens_message(file.path, file.data.start, b"op")
        return outline.graph(file, read) if is_graph else None

    def recognises(self, file: ModelFile) -> bool:
        if file.is_text:
            return file.has_entry("op")
        if not file.numbers or caffemodel.LAYER in file.numbers:
            return False
        from dragon_onnx.frontends.dragon import reader

        return reader.binary_schema(file.data) is not None

    def read(self, file: ModelFile, weights: Weights, options: DragonOptions) -> Source:
        return _source(read_graph(file, options), str(file.path), weights, options)

    def read_object(self, model: Any, weights: Weights, options: DragonOptions) -> Source | None:
        from dragon_onnx.frontends.dragon import reader

        if (graph := reader.from_message(model)) is None:
            return None
        title = f"the graph {model.name!r}" if model.name else "the graph"
        return _source(graph, title, weights, options)

    def layers(self, format: str) -> Iterable[SupportedLayer]:
        from dragon_onnx.frontends.dragon.generations import TABLES

        for kind, handler in TABLES[format].items():
            yield SupportedLayer(format, kind, "", note_of(handler.function))


def read_graph(file: ModelFile, options: DragonOptions) -> GraphFile:
    from dragon_onnx.frontends.dragon import reader

    if file.is_text:
        generation = options.format if options.format in Dragon.formats else None
        return reader.from_text(file.entries, str(file.path), generation, options.ignore_fields)
    with files.reading(file.path, "a GraphDef"):
        return reader.from_bytes(bytes(file.data), reader.binary_schema(file.data))


def _source(graph: GraphFile, title: str, weights: Weights, options: DragonOptions) -> Source:
    from dragon_onnx.frontends.dragon.source import dragon_source

    arrays = tensor_files.read_snapshot(weights) if isinstance(weights, Path) else weights
    source = dragon_source(
        graph, title, {} if arrays is None else arrays, title_of(weights), options
    )
    for name in source.inputs:  # an input that was saved with the weights shows its shape and type
        if (example := source.weights.get(name)) is not None:
            shape, dtype = constant(example).spec
            source.inputs[name] = replace(source.inputs[name], shape=shape, dtype=dtype)
    return source
