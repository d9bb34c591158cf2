"""ModelCompiler, which saves a model as an engine in an ONNX wrapper."""

from __future__ import annotations

import os
from collections.abc import Callable
from enum import IntFlag

from . import _providers
from ._errors import Fail, InvalidArgument, error
from ._options import GraphOptimizationLevel, SessionOptions
from ._source import Source


class OrtCompileApiFlags(IntFlag):
    NONE = 0
    ERROR_IF_NO_NODES_COMPILED = 1  # Never fails, since Sard compiles every node.
    ERROR_IF_OUTPUT_FILE_EXISTS = 2


class ModelCompiler:
    """Compiles for the options' first provider, at their optimisation level unless one is given.

    The arguments on external initializers have no effect: every weight is part of the engine.
    """

    def __init__(
        self,
        sess_options: SessionOptions,
        input_model_path_or_bytes: str | os.PathLike[str] | bytes,
        embed_compiled_data_into_model: bool = False,
        external_initializers_file_path: str | os.PathLike[str] | None = None,
        external_initializers_size_threshold: int = 1024,
        flags: int = OrtCompileApiFlags.NONE,
        graph_optimization_level: GraphOptimizationLevel | None = None,
    ) -> None:
        self._source = Source(input_model_path_or_bytes)
        self._options = sess_options._copy()
        if graph_optimization_level is not None:
            self._options.graph_optimization_level = graph_optimization_level
        self._embeds = embed_compiled_data_into_model
        self._flags = flags

    def compile_to_file(self, output_model_path: str | os.PathLike[str] | None = None) -> None:
        """The default is NAME_ctx.onnx beside the model."""
        if output_model_path:
            path = os.fsdecode(output_model_path)
        elif self._source.path:
            path = f"{os.path.splitext(self._source.path)[0]}_ctx.onnx"
        else:
            raise error(InvalidArgument, "a model given as bytes needs an output path")
        if self._flags & OrtCompileApiFlags.ERROR_IF_OUTPUT_FILE_EXISTS and os.path.exists(path):
            raise error(Fail, f"the output file '{path}' exists already")
        self._compile(path, self._embeds)

    def compile_to_bytes(self) -> bytes:
        """The engine is always embedded, since bytes have no folder."""
        from tempfile import TemporaryDirectory

        with TemporaryDirectory() as folder:
            path = os.path.join(folder, "model_ctx.onnx")
            self._compile(path, embeds=True)
            with open(path, "rb") as file:
                return file.read()

    def compile_to_stream(self, write_function: Callable[[bytes], object]) -> None:
        write_function(self.compile_to_bytes())

    def _compile(self, path: str, embeds: bool) -> None:
        options = self._options._copy()
        options.add_session_config_entry("ep.context_enable", "1")
        options.add_session_config_entry("ep.context_file_path", path)
        options.add_session_config_entry("ep.context_embed_mode", str(int(embeds)))
        _providers.load(self._source.model(), options, _providers.choose(options._providers, None))
