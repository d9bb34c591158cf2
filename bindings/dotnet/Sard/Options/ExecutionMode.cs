namespace Sard;

/// <summary>Whether ONNX Runtime runs nodes side by side. Sard treats both alike.</summary>
public enum ExecutionMode
{
    /// <summary>One node at a time.</summary>
    ORT_SEQUENTIAL,
    /// <summary>Independent nodes at once.</summary>
    ORT_PARALLEL,
}
