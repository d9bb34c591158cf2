namespace Sard;

/// <summary>How far a model is rewritten as it loads.</summary>
public enum GraphOptimizationLevel
{
    /// <summary>Not at all.</summary>
    ORT_DISABLE_ALL = 0,
    /// <summary>Constants are folded and the graph is cleaned up.</summary>
    ORT_ENABLE_BASIC = 1,
    /// <summary>The same as <see cref="ORT_ENABLE_ALL"/>.</summary>
    ORT_ENABLE_EXTENDED = 2,
    /// <summary>The same as <see cref="ORT_ENABLE_ALL"/>.</summary>
    ORT_ENABLE_LAYOUT = 3,
    /// <summary>Operators are also fused.</summary>
    ORT_ENABLE_ALL = 99,
}
