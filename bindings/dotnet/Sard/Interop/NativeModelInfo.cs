using System.Runtime.InteropServices;

namespace Sard.Interop;

/// <summary>The start of SardModelInfo.</summary>
[StructLayout(LayoutKind.Sequential)]
internal unsafe struct NativeModelInfo
{
    public NativePort* Inputs;
    public nuint InputCount;
    public NativePort* Outputs;
    public nuint OutputCount;
    public nint Operators;
    public nuint OperatorCount;
    public NativeProperty* Metadata;
    public nuint MetadataCount;
    public byte* ProducerName;
    public byte* ProducerVersion;
    public byte* Domain;
    public byte* Description;
    public byte* GraphName;
    public byte* GraphDescription;
    public long ModelVersion;
}
