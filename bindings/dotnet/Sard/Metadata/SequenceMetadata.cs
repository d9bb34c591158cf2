namespace Sard;

/// <summary>The type of a sequence.</summary>
/// <param name="ElementMeta">The type of each item.</param>
public sealed record SequenceMetadata(NodeMetadata ElementMeta);
