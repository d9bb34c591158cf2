namespace Sard;

/// <summary>A loaded model. Any number of threads may run it at once.</summary>
public sealed partial class InferenceSession : IDisposable
{
    /// <summary>Loads a model or a saved engine from a file.</summary>
    public InferenceSession(string modelPath, SessionOptions? options = null)
        : this(Load(Native.CheckText(modelPath), null, options)) { }

    /// <summary>Loads a model or a saved engine from bytes, which are not kept.</summary>
    public InferenceSession(byte[] model, SessionOptions? options = null)
        : this(Load(null, model ?? throw new ArgumentNullException(nameof(model)), options)) { }

    private unsafe InferenceSession(EngineHandle engine)
    {
        Engine = engine;
        using Lease lease = engine.Lease();
        NativeModelInfo* info = Native.sard_engine_info(lease.Pointer);
        Inputs = new PortList(engine, "input", Native.sard_engine_find_input, info->Inputs,
                              info->InputCount);
        Outputs = new PortList(engine, "output", Native.sard_engine_find_output, info->Outputs,
                               info->OutputCount);
        InputNames = Inputs.Names();
        OutputNames = Outputs.Names();
        InputMetadata = Inputs.Types(withDefault: false);
        OutputMetadata = Outputs.Types(withDefault: false);
        OverridableInitializerMetadata = Inputs.Types(withDefault: true);
        ModelMetadata = new ModelMetadata(info);
    }

    /// <summary>The inputs that have no default, in the model's order.</summary>
    public IReadOnlyList<string> InputNames { get; }

    /// <summary>The outputs, in the model's order.</summary>
    public IReadOnlyList<string> OutputNames { get; }

    /// <summary>The types of the inputs that have no default.</summary>
    public IReadOnlyDictionary<string, NodeMetadata> InputMetadata { get; }

    /// <summary>The types of the outputs.</summary>
    public IReadOnlyDictionary<string, NodeMetadata> OutputMetadata { get; }

    /// <summary>The types of the inputs that have a default.</summary>
    public IReadOnlyDictionary<string, NodeMetadata> OverridableInitializerMetadata { get; }

    /// <summary>What the model says of itself.</summary>
    public ModelMetadata ModelMetadata { get; }

    internal EngineHandle Engine { get; }

    internal PortList Inputs { get; }

    internal PortList Outputs { get; }

    /// <summary>Creates an empty set of bound values for this session.</summary>
    public OrtIoBinding CreateIoBinding()
    {
        Engine.ThrowIfDisposed();
        return new OrtIoBinding(this);
    }

    /// <summary>Frees the model, once the runs in flight have ended.</summary>
    public void Dispose() => Engine.Dispose();

    private static unsafe EngineHandle Load(string? path, byte[]? bytes, SessionOptions? options)
    {
        using SessionOptions? defaults = options is null ? new SessionOptions() : null;
        using OptionsHandle settings = (options ?? defaults!).Snapshot();
        NativeError error;
        Status status = path is not null
            ? Native.sard_engine_load(path, settings, out EngineHandle engine, &error)
            : Native.sard_engine_load_bytes(bytes, (nuint)bytes!.Length, settings, out engine,
                                            &error);
        error.Check(status);
        return engine;
    }
}
