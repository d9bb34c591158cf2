namespace Sard;

/// <summary>The type of a map.</summary>
/// <param name="KeyDataType">The type of its keys.</param>
/// <param name="ValueMetadata">The type of its values.</param>
public sealed record MapMetadata(TensorElementType KeyDataType, NodeMetadata ValueMetadata);
