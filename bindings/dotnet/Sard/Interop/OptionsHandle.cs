namespace Sard.Interop;

/// <summary>Owns a SardOptions.</summary>
internal sealed class OptionsHandle() : NativeHandle(nameof(SessionOptions))
{
    protected override bool ReleaseHandle()
    {
        Native.sard_options_free(handle);
        return true;
    }
}
