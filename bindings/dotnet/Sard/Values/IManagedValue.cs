namespace Sard;

/// <summary>A managed tensor or map, whatever the type of its elements.</summary>
internal interface IManagedValue
{
    /// <summary>A native copy, which the caller disposes of.</summary>
    OrtValue ToOrtValue();
}
