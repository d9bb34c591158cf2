using System.Runtime.InteropServices;

namespace Sard;

/// <summary>
/// Inputs and outputs that stay the same from run to run. It keeps its values alive, and sees later
/// changes to their contents. Calls from several threads take turns.
/// </summary>
public sealed class OrtIoBinding : IDisposable
{
    private readonly object gate = new();
    private readonly InferenceSession session;
    private readonly List<Bound> inputs = [], outputs = [];
    private readonly NativeDevice[] outputDevices;
    private bool disposed;

    internal OrtIoBinding(InferenceSession session)
    {
        this.session = session;
        outputDevices = new NativeDevice[session.Outputs.Count];
    }

    /// <summary>Binds an input, in place of any earlier value.</summary>
    public void BindInput(string name, OrtValue ortValue)
    {
        ArgumentNullException.ThrowIfNull(ortValue);
        Bind(inputs, session.Inputs[name], ortValue);
    }

    /// <summary>Binds an output to a tensor that each run fills.</summary>
    public void BindOutput(string name, OrtValue ortValue)
    {
        ArgumentNullException.ThrowIfNull(ortValue);
        Bind(outputs, session.Outputs[name], ortValue);
    }

    /// <summary>Binds an output that each run creates anew, so its shape may change.</summary>
    public void BindOutputToDevice(string name, OrtMemoryInfo memInfo)
    {
        ArgumentNullException.ThrowIfNull(memInfo);
        Port port = session.Outputs[name];
        lock (gate)
        {
            Bind(outputs, port, null);
            outputDevices[port.Index] = memInfo.Device;
        }
    }

    /// <summary>The bound outputs' names, in the order of binding.</summary>
    public string[] GetOutputNames()
    {
        lock (gate) return Live(outputs).Select(output => output.Port.Name).ToArray();
    }

    /// <summary>The bound outputs, in the order of binding. They outlive the binding.</summary>
    public IDisposableReadOnlyCollection<OrtValue> GetOutputValues()
    {
        lock (gate)
        {
            var values = new DisposableList<OrtValue>(Live(outputs).Count);
            foreach (Bound output in outputs)
                values.Add(output.Value?.Share() ?? throw OnnxRuntimeException.InvalidArgument(
                    $"{output.Port} has no value until the binding has been run"));
            return values;
        }
    }

    /// <summary>Lets go of the inputs.</summary>
    public void ClearBoundInputs()
    {
        lock (gate) Clear(Live(inputs));
    }

    /// <summary>Lets go of the outputs.</summary>
    public void ClearBoundOutputs()
    {
        lock (gate) Clear(Live(outputs));
    }

    /// <summary>Has no effect, since binding copies nothing.</summary>
    public void SynchronizeBoundInputs() => ObjectDisposedException.ThrowIf(disposed, this);

    /// <summary>Has no effect, since a run returns only when its outputs are complete.</summary>
    public void SynchronizeBoundOutputs() => ObjectDisposedException.ThrowIf(disposed, this);

    /// <summary>Lets go of all values, after waiting for a run in flight.</summary>
    public void Dispose()
    {
        lock (gate)
        {
            disposed = true;
            Clear(inputs);
            Clear(outputs);
        }
    }

    internal void Run(InferenceSession runner, RunOptions? options)
    {
        if (runner != session) throw new ArgumentException("The binding is another session's");
        lock (gate)
        {
            using Invocation call = Invocation.Begin(session);
            foreach (Bound input in Live(inputs)) call.SetInput(input.Port, input.Value!);
            foreach (Bound output in outputs)
                if (!output.IsCreated) call.SetOutput(output.Port, output.Value!);
            call.Run(options, outputDevices);
            foreach (ref Bound output in CollectionsMarshal.AsSpan(outputs))
            {
                if (!output.IsCreated) continue;
                output.Value?.Dispose();
                output.Value = call.GetOutput(output.Port);
            }
        }
    }

    internal IDisposableReadOnlyCollection<OrtValue> RunToValues(InferenceSession runner,
                                                                 RunOptions? options)
    {
        // No other thread's run may come between.
        lock (gate)
        {
            Run(runner, options);
            return GetOutputValues();
        }
    }

    private static void Clear(List<Bound> list)
    {
        foreach (Bound bound in list) bound.Value?.Dispose();
        list.Clear();
    }

    private List<Bound> Live(List<Bound> list)
    {
        ObjectDisposedException.ThrowIf(disposed, this);
        return list;
    }

    private void Bind(List<Bound> list, Port port, OrtValue? value)
    {
        lock (gate)
        {
            int place = Live(list).FindIndex(bound => bound.Port.Index == port.Index);
            var entry = new Bound(port, value?.Share(), IsCreated: value is null);
            if (place < 0)
            {
                list.Add(entry);
                return;
            }
            list[place].Value?.Dispose();
            list[place] = entry;
        }
    }

    private record struct Bound(Port Port, OrtValue? Value, bool IsCreated);
}
