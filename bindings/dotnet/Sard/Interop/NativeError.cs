using System.Runtime.InteropServices;

namespace Sard.Interop;

/// <summary>SardError, which holds nothing meaningful unless a call has failed.</summary>
[StructLayout(LayoutKind.Sequential)]
internal unsafe struct NativeError
{
    private readonly Status code;
    private fixed byte message[4096];

    /// <summary>Throws if the call that was given this error has failed.</summary>
    public void Check(Status status)
    {
        if (status != Status.Ok) throw ToException();
    }

    public OnnxRuntimeException ToException()
    {
        ErrorCode translated = code switch
        {
            Status.InvalidArgument => ErrorCode.InvalidArgument,
            Status.NoSuchFile => ErrorCode.NoSuchFile,
            Status.InvalidFile => ErrorCode.InvalidProtobuf,
            Status.InvalidModel => ErrorCode.InvalidGraph,
            Status.Unsupported => ErrorCode.NotImplemented,
            Status.DeviceError => ErrorCode.EPFail,
            _ => ErrorCode.Fail,
        };
        fixed (byte* text = message) return new(translated, Native.ReadText(text));
    }
}
