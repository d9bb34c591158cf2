namespace Sard;

/// <summary>An input or output of a model, and its position in sard_run's lists.</summary>
internal sealed record Port(string Role, string Name, int Index, NodeMetadata Type, bool HasDefault)
{
    public override string ToString() => $"{Role} '{Name}'";
}
