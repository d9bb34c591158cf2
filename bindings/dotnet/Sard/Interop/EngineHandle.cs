namespace Sard.Interop;

/// <summary>Owns a SardEngine.</summary>
internal sealed class EngineHandle() : NativeHandle(nameof(InferenceSession))
{
    protected override bool ReleaseHandle()
    {
        Native.sard_engine_free(handle);
        return true;
    }
}
