namespace Sard.Interop;

/// <summary>SardKind.</summary>
internal enum Kind
{
    Tensor,
    Sequence,
    Map,
    Optional,
}
