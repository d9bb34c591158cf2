"""ONNX Runtime's exception classes, and the one that each of the library's statuses becomes."""


class Fail(Exception):
    """A file could not be read or written, memory ran out, or a run was cancelled."""


class InvalidArgument(Exception):
    """An input, a name or an option is wrong."""


class NoSuchFile(Exception):
    """The model's file does not exist."""


class InvalidProtobuf(Exception):
    """The bytes are not an ONNX model."""


class NotImplemented(Exception):
    """The model or the request is valid, but beyond Sard."""


class InvalidGraph(Exception):
    """The model breaks a rule of ONNX."""


class EPFail(Exception):
    """A device or its libraries are missing or failed."""


# Sard raises none of these. They exist for the programs that catch them.
class NoModel(Exception): ...


class EngineError(Exception): ...


class RuntimeException(Exception): ...


class ModelLoaded(Exception): ...


class ModelLoadCanceled(Exception): ...


class ModelRequiresCompilation(Exception): ...


class NotFound(Exception): ...


class DeviceReset(Exception): ...


_CODES: dict[type[Exception], str] = {
    Fail: "1 : FAIL",
    InvalidArgument: "2 : INVALID_ARGUMENT",
    NoSuchFile: "3 : NO_SUCHFILE",
    InvalidProtobuf: "7 : INVALID_PROTOBUF",
    NotImplemented: "9 : NOT_IMPLEMENTED",
    InvalidGraph: "10 : INVALID_GRAPH",
    EPFail: "11 : EP_FAIL",
}

# By SardStatus. Any other is a Fail.
_CLASSES = {
    1: InvalidArgument,
    2: NoSuchFile,
    4: InvalidProtobuf,
    5: InvalidGraph,
    6: NotImplemented,
    8: EPFail,
}


def error(kind: type[Exception], message: str) -> Exception:
    """An exception whose text starts as ONNX Runtime's does, since programs search it."""
    return kind(f"[ONNXRuntimeError] : {_CODES[kind]} : {message}")


def from_status(status: int, message: str) -> Exception:
    return error(_CLASSES.get(status, Fail), message)


def unsupported(feature: str, advice: str) -> Exception:
    return error(NotImplemented, f"Sard does not support {feature}: {advice}")
