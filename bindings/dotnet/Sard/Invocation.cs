namespace Sard;

/// <summary>
/// One call of sard_run. It leases the engine and each value, so that another thread may dispose of
/// them meanwhile. Each thread reuses one instance, so a run makes no garbage.
/// </summary>
internal sealed unsafe class Invocation : IDisposable
{
    [ThreadStatic]
    private static Invocation? spare;

    private Lease engine;
    private int inputCount, portCount;

    // An entry for each input, then for each output. A value without a lease was made by the run.
    private nint[] values = [];
    private Lease[] leases = [];

    public static Invocation Begin(InferenceSession session)
    {
        Invocation call = spare ?? new Invocation();
        call.inputCount = session.Inputs.Count;
        call.portCount = call.inputCount + session.Outputs.Count;
        if (call.values.Length < call.portCount)
            (call.values, call.leases) = (new nint[call.portCount], new Lease[call.portCount]);
        call.engine = session.Engine.Lease();
        // The caller's own collections run before this call ends, and may start another.
        spare = null;
        return call;
    }

    public void SetInput(Port port, OrtValue value) => Set(port.Index, port, value);

    public void SetOutput(Port port, OrtValue value) => Set(inputCount + port.Index, port, value);

    /// <summary>Runs the model. Without devices, new outputs are made on the CPU.</summary>
    public void Run(RunOptions? options, ReadOnlySpan<NativeDevice> outputDevices = default)
    {
        int never = 0;
        ref int cancel = ref options is null ? ref never : ref options.CancelFlag;
        fixed (int* flag = &cancel)
        fixed (nint* ports = values)
        fixed (NativeDevice* devices = outputDevices)
        {
            var native = new NativeRunOptions
            {
                Size = (nuint)sizeof(NativeRunOptions),
                Cancel = flag,
                OutputDevices = devices,
            };
            NativeError error;
            Status status =
                Native.sard_run(engine.Pointer, ports, ports + inputCount, &native, &error);
            error.Check(status);
        }
    }

    /// <summary>Gives the caller an output that the run has made.</summary>
    public OrtValue GetOutput(Port port) => OrtValue.FromOutput(values[inputCount + port.Index]);

    public void Dispose()
    {
        for (int i = 0; i < portCount; i++)
        {
            if (leases[i].IsHeld) leases[i].Dispose();
            else if (values[i] != 0) Native.sard_value_free(values[i]);
            (values[i], leases[i]) = (0, default);
        }
        engine.Dispose();
        engine = default;
        spare = this;
    }

    private void Set(int slot, Port port, OrtValue value)
    {
        if (value is null) throw new ArgumentNullException(null, $"The value for {port} is null");
        if (leases[slot].IsHeld)
            throw OnnxRuntimeException.InvalidArgument($"{port} is given twice");
        leases[slot] = value.Handle.Lease();
        values[slot] = leases[slot].Pointer;
    }
}
