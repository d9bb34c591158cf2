namespace Sard;

/// <summary>Lets one thread cancel the runs of others.</summary>
public sealed class RunOptions : IDisposable
{
    private int cancel;
    private volatile bool disposed;

    /// <summary>
    /// While this is set, each run that has these options fails at its next step.
    /// </summary>
    public bool Terminate
    {
        get => Volatile.Read(ref CancelFlag) != 0;
        set => Volatile.Write(ref CancelFlag, value ? 1 : 0);
    }

    /// <summary>Has no effect.</summary>
    public string LogId { get; set; } = "";

    /// <summary>Has no effect; see <see cref="SessionOptions.LogSeverityLevel"/>.</summary>
    public OrtLoggingLevel LogSeverityLevel { get; set; } =
        OrtLoggingLevel.ORT_LOGGING_LEVEL_WARNING;

    /// <summary>The flag that the library watches.</summary>
    internal ref int CancelFlag
    {
        get
        {
            ObjectDisposedException.ThrowIf(disposed, this);
            return ref cancel;
        }
    }

    /// <summary>Refuses further use. Runs in flight go on.</summary>
    public void Dispose() => disposed = true;
}
