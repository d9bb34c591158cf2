"""InferenceSession. Its `run` is inherited from the extension module."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _native, _providers
from ._binding import IOBinding
from ._memory import OrtMemoryInfo, memory_of
from ._model import ModelMetadata, NodeArg
from ._options import RunOptions, SessionOptions
from ._providers import Choice, ProviderOptions, Providers
from ._source import Source
from ._values import Kind, OrtValue

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

    from ._profile import Profile

# What a pickle leaves out, since loading makes it again.
_REBUILT = {"_engine", "_inputs", "_outputs", "_model_path", "_model_bytes", "_profile"}

# By process, since threads do not survive a fork.
_executors: dict[int, ThreadPoolExecutor] = {}


def _in_background(task: Callable[[], None]) -> None:
    from concurrent.futures import ThreadPoolExecutor

    if os.getpid() not in _executors:
        _executors[os.getpid()] = ThreadPoolExecutor(os.cpu_count(), "sard")
    _executors[os.getpid()].submit(task)


class InferenceSession(_native.Runner):
    """A loaded model. Any number of threads may run it at once, and it can be pickled."""

    _profile: Profile | None = None

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        *,
        disabled_optimizers: Iterable[str] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options is {type(sess_options)}, expected SessionOptions")
        ignored = [name for name in kwargs if name != "enable_fallback" and kwargs[name]]
        if ignored or disabled_optimizers:
            names = ", ".join(ignored or ["disabled_optimizers (see sard.disabled_rules)"])
            warnings.warn(f"argument ignored: {names}", stacklevel=2)
        self._source = Source(path_or_bytes)
        self._sess_options = sess_options._copy() if sess_options else SessionOptions()
        providers = providers or self._sess_options._providers
        self.__load(_providers.choose(providers, provider_options))

    def __load(self, choice: Choice) -> None:
        options, source = self._sess_options, self._source
        profile = None
        if options.enable_profiling and not self._profile:
            from ._profile import Profile

            profile = Profile(options.profile_file_prefix)
        if source.path and source.content is not None:  # Unpickled away from its file.
            options = options._copy()
            options._entries.setdefault("sard.external_data_folder", os.path.dirname(source.path))
        self._engine, self._provider_options = _providers.load(source.model(), options, choice)
        self._inputs, self._outputs = self._engine.inputs(), self._engine.outputs()
        # These, _sess_options and _provider_options are private in ONNX Runtime too, but other
        # packages read them.
        self._model_path, self._model_bytes = source.path or None, source.content
        self._inputs_meta = [NodeArg(port) for port in self._inputs if not port[3]]
        self._outputs_meta = [NodeArg(port) for port in self._outputs]
        self._providers = list(self._provider_options)
        if profile:
            profile.record_load()
            self._profile = profile
        self._attach(self._engine, self._profile.record_run if self._profile else None)

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (type(self),), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        options = self._sess_options._copy()
        options.optimized_model_filepath = ""  # Written once already.
        state = {name: value for name, value in vars(self).items() if name not in _REBUILT}
        return state | {"_sess_options": options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__load(self._provider_options)

    def __del__(self) -> None:
        if self._profile:
            self.end_profiling()

    # ---- The model ----

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs_meta)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that may be left out, since the model holds a value for them."""
        return [NodeArg(port) for port in self._inputs if port[3]]

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs_meta)

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self._engine)

    # ---- Options and providers ----

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_counters(self) -> dict[str, int]:
        """Sard's own: running totals, such as "graph_replays" on a GPU."""
        return self._engine.counters()

    def get_providers(self) -> list[str]:
        return list(self._provider_options)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """Each provider's options as they were given, and a GPU provider's device_id."""
        device = {"device_id": str(self._engine.device()[1])}
        return {
            name: options | ({} if name == _providers.CPU else device)
            for name, options in self._provider_options.items()
        }

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        """Where each input costs no copy."""
        return [memory_of(self._engine.device()) for _ in self.get_inputs()]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [memory_of(self._engine.device()) for _ in self._outputs]

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Loads the model again."""
        self.__load(_providers.choose(providers, provider_options))

    def disable_fallback(self) -> None:
        """Has no effect: a run that fails is never tried again on another device."""

    def enable_fallback(self) -> None:
        """Has no effect: a run that fails is never tried again on another device."""

    # ---- Other ways to run ----

    def run_with_ort_values(
        self,
        output_names: Iterable[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """Like `run`, but gives OrtValues, on the CPU."""
        self._check_feed(input_dict_ort_values)
        binding = self.io_binding()
        for name, value in input_dict_ort_values.items():
            if value is not None:
                binding.bind_ortvalue_input(name, value)
        names = list(output_names or (port[0] for port in self._outputs))
        for name in names:
            binding.bind_output(name)
        self.run_with_iobinding(binding, run_options)
        values = dict(zip(dict.fromkeys(names), binding.get_outputs(), strict=True))
        return [values[name] for name in names]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def create_ortvalue_from_shape_and_type(
        self,
        shape: Sequence[int],
        element_type: Any,
        device_type: str,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        """The tensor does not depend on the session."""
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type, device_id)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        iobinding._run(self, run_options)

    def run_async(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, which then calls callback(outputs, user_data, error_text)."""
        self._check_feed(input_feed)
        names, feed = list(output_names or ()), dict(input_feed)

        def task() -> None:
            try:
                outputs, problem = self.run(names, feed, run_options), ""
            except Exception as cause:
                outputs, problem = [], str(cause)
            try:
                callback(outputs, user_data, problem)
            except Exception:  # The executor would swallow it.
                import traceback

                traceback.print_exc()

        _in_background(task)

    # ---- Profiling ----

    def end_profiling(self) -> str:
        """Writes the profile and returns its path, or "" if none is being taken."""
        profile, self._profile = self._profile, None
        self._attach(self._engine, None)
        return profile.write() if profile else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profile.start_time_ns if self._profile else 0

    # ---- Called by `run` when a feed is not plain ----

    def _convert_feed(self, index: int, feed: Any) -> _native.Value:
        name, _, declared, _ = self._inputs[index]
        if isinstance(feed, OrtValue) and declared[0] == Kind.TENSOR:
            return feed._value
        import sard._feeds

        return sard._feeds.convert(feed, declared, name)

    def _check_feed(self, feed: Mapping[str, Any]) -> None:
        given = [name for name in feed if feed[name] is not None]
        missing = [
            name
            for name, _, declared, has_default in self._inputs
            if not has_default and declared[0] != Kind.OPTIONAL and name not in given
        ]
        if missing:
            raise ValueError(f"Required inputs ({missing}) are missing from input feed ({given}).")
        for name in given:
            self._engine.find_input(name)


def _blank(kind: type[InferenceSession]) -> InferenceSession:
    return kind.__new__(kind)
