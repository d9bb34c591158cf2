namespace Sard;

/// <summary>A GPU's settings, under ONNX Runtime's names.</summary>
public abstract class ProviderOptions : IDisposable
{
    private readonly Dictionary<string, string> entries = [];
    private bool disposed;

    private protected ProviderOptions() { }

    internal Dictionary<string, string> Entries
    {
        get
        {
            ObjectDisposedException.ThrowIf(disposed, this);
            return entries;
        }
    }

    /// <summary>
    /// Adds settings, which are checked when they are given to a session's options.
    /// </summary>
    public void UpdateOptions(Dictionary<string, string> providerOptions)
    {
        ArgumentNullException.ThrowIfNull(providerOptions);
        foreach (var (name, value) in providerOptions) Entries[name] = value;
    }

    /// <summary>Refuses further use.</summary>
    public void Dispose() => disposed = true;
}
