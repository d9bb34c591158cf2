using System.Collections.Frozen;

namespace Sard;

/// <summary>A model's inputs or outputs. Names are decoded once, so a run converts none.</summary>
internal sealed unsafe class PortList
{
    private readonly EngineHandle engine;
    private readonly Finder finder;
    private readonly Port[] ports;
    private readonly FrozenDictionary<string, Port> byName;

    public PortList(EngineHandle engine, string role, Finder finder, NativePort* native,
                    nuint count)
    {
        this.engine = engine;
        this.finder = finder;
        ports = new Port[count];
        for (int i = 0; i < ports.Length; i++)
            ports[i] = new Port(role, Native.ReadText(native[i].Name), i,
                                new NodeMetadata(native[i].Type), native[i].HasDefault);
        byName = Distinct.ToFrozenDictionary(port => port.Name, StringComparer.Ordinal);
    }

    public delegate Status Finder(EngineHandle engine, string name, nuint* index,
                                  NativeError* error);

    public int Count => ports.Length;

    // A model may list one output twice.
    private IEnumerable<Port> Distinct => ports.DistinctBy(port => port.Name);

    public Port this[string name] =>
        name is not null && byName.TryGetValue(name, out Port? port) ? port : AskLibrary(name!);

    public IReadOnlyList<string> Names() =>
        ports.Where(port => !port.HasDefault).Select(port => port.Name).ToList().AsReadOnly();

    public IReadOnlyDictionary<string, NodeMetadata> Types(bool withDefault) =>
        Distinct.Where(port => port.HasDefault == withDefault)
                .ToDictionary(port => port.Name, port => port.Type).AsReadOnly();

    // The library's message lists the names that the model does have.
    private Port AskLibrary(string name)
    {
        nuint index;
        NativeError error;
        Status status = finder(engine, Native.CheckText(name), &index, &error);
        error.Check(status);
        return ports[index];
    }
}
