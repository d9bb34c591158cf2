namespace Sard;

/// <summary>The type of an optional.</summary>
/// <param name="ElementMeta">The type of the value, where there is one.</param>
public sealed record OptionalMetadata(NodeMetadata ElementMeta);
