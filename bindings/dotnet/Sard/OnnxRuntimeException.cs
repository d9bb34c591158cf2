namespace Sard;

/// <summary>A failure whose message says what went wrong and where.</summary>
public sealed class OnnxRuntimeException : Exception
{
    internal OnnxRuntimeException(ErrorCode code, string message)
        : base($"[ErrorCode:{code}] {message}") => ErrorCode = code;

    /// <summary>The kind of failure.</summary>
    public ErrorCode ErrorCode { get; }

    internal static OnnxRuntimeException InvalidArgument(string message) =>
        new(ErrorCode.InvalidArgument, message);
}
