namespace Sard;

// The ways to run a session. Each gathers its arguments into an Invocation.
public sealed partial class InferenceSession
{
    /// <summary>
    /// Runs the model into tensors of the right types and shapes. Given arrays or lists, it
    /// allocates no managed memory.
    /// </summary>
    public void Run(RunOptions? runOptions, IReadOnlyCollection<string> inputNames,
                    IReadOnlyCollection<OrtValue> inputValues,
                    IReadOnlyCollection<string> outputNames,
                    IReadOnlyCollection<OrtValue> outputValues)
    {
        using Invocation call = Invocation.Begin(this);
        SetInputs(call, inputNames, inputValues);
        var names = new Indexed<string>(outputNames);
        var values = new Indexed<OrtValue>(outputValues);
        CheckCounts("output", names.Count, values.Count);
        for (int i = 0; i < names.Count; i++) call.SetOutput(Outputs[names[i]], values[i]);
        call.Run(runOptions);
    }

    /// <summary>Runs the model, and returns the named outputs as new values.</summary>
    public IDisposableReadOnlyCollection<OrtValue> Run(
        RunOptions? runOptions, IReadOnlyCollection<string> inputNames,
        IReadOnlyCollection<OrtValue> inputValues, IReadOnlyCollection<string> outputNames)
    {
        using Invocation call = Invocation.Begin(this);
        SetInputs(call, inputNames, inputValues);
        return RunToNewValues(call, runOptions, outputNames);
    }

    /// <summary>Runs the model, and returns the named outputs as new values.</summary>
    public IDisposableReadOnlyCollection<OrtValue> Run(
        RunOptions? runOptions, IReadOnlyDictionary<string, OrtValue> inputs,
        IReadOnlyCollection<string> outputNames)
    {
        ArgumentNullException.ThrowIfNull(inputs);
        using Invocation call = Invocation.Begin(this);
        foreach (var (name, value) in inputs) call.SetInput(Inputs[name], value);
        return RunToNewValues(call, runOptions, outputNames);
    }

    /// <summary>
    /// Runs the model on the thread pool, and gives back the outputs once filled.
    /// </summary>
    public Task<IReadOnlyCollection<OrtValue>> RunAsync(
        RunOptions? options, IReadOnlyCollection<string> inputNames,
        IReadOnlyCollection<OrtValue> inputValues, IReadOnlyCollection<string> outputNames,
        IReadOnlyCollection<OrtValue> outputValues) => Task.Run(() =>
        {
            Run(options, inputNames, inputValues, outputNames, outputValues);
            return outputValues;
        });

    /// <summary>Runs the model on bound values.</summary>
    public void RunWithBinding(RunOptions? runOptions, OrtIoBinding ioBinding)
    {
        ArgumentNullException.ThrowIfNull(ioBinding);
        ioBinding.Run(this, runOptions);
    }

    /// <summary>Runs the model on bound values, and returns the bound outputs.</summary>
    public IDisposableReadOnlyCollection<OrtValue> RunWithBoundResults(RunOptions? runOptions,
                                                                       OrtIoBinding ioBinding)
    {
        ArgumentNullException.ThrowIfNull(ioBinding);
        return ioBinding.RunToValues(this, runOptions);
    }

    /// <summary>Runs the model on copies of managed values. No names means all outputs.</summary>
    public IDisposableReadOnlyCollection<DisposableNamedOnnxValue> Run(
        IReadOnlyCollection<NamedOnnxValue> inputs, IReadOnlyCollection<string>? outputNames = null,
        RunOptions? options = null)
    {
        ArgumentNullException.ThrowIfNull(inputs);
        using Invocation call = Invocation.Begin(this);
        foreach (NamedOnnxValue input in inputs)
        {
            // The call's lease keeps the value until the run is over.
            using OrtValue value = input.ToOrtValue();
            call.SetInput(Inputs[input.Name], value);
        }
        List<string> names = [.. outputNames ?? OutputNames];
        DisposableList<OrtValue> values = RunToNewValues(call, options, names);
        var results = new DisposableList<DisposableNamedOnnxValue>(names.Count);
        for (int i = 0; i < names.Count; i++) results.Add(new(names[i], values[i]));
        return results;
    }

    private static void CheckCounts(string role, int names, int values)
    {
        if (names != values)
            throw new ArgumentException(
                $"There are {names} {role} names and {values} values, expected as many of each");
    }

    private void SetInputs(Invocation call, IReadOnlyCollection<string> inputNames,
                           IReadOnlyCollection<OrtValue> inputValues)
    {
        var names = new Indexed<string>(inputNames);
        var values = new Indexed<OrtValue>(inputValues);
        CheckCounts("input", names.Count, values.Count);
        for (int i = 0; i < names.Count; i++) call.SetInput(Inputs[names[i]], values[i]);
    }

    private DisposableList<OrtValue> RunToNewValues(Invocation call, RunOptions? options,
                                                    IReadOnlyCollection<string> outputNames)
    {
        ArgumentNullException.ThrowIfNull(outputNames);
        Port[] ports = outputNames.Select(name => Outputs[name]).ToArray();
        call.Run(options);
        var results = new DisposableList<OrtValue>(ports.Length);
        foreach (Port port in ports) results.Add(call.GetOutput(port));
        return results;
    }
}
