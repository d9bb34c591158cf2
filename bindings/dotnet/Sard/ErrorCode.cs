namespace Sard;

/// <summary>The kind of a failure, numbered as in ONNX Runtime.</summary>
public enum ErrorCode
{
    /// <summary>A run was cancelled, memory ran out, or a file could not be used.</summary>
    Fail = 1,
    /// <summary>An argument, option or input is wrong.</summary>
    InvalidArgument = 2,
    /// <summary>A file does not exist.</summary>
    NoSuchFile = 3,
    /// <summary>The bytes are not an ONNX model or an engine.</summary>
    InvalidProtobuf = 7,
    /// <summary>The model or request is valid, but beyond Sard.</summary>
    NotImplemented = 9,
    /// <summary>The model breaks a rule of ONNX.</summary>
    InvalidGraph = 10,
    /// <summary>A device or its libraries are missing or failed.</summary>
    EPFail = 11,
}
