// Usage: bench MODEL_FOLDER [ascii | cyrillic | call]...
// Times the binding beside its peers, and fails if it misses a target.
using Sard;

string Model(string name) => Path.Combine(args[0], $"{name}.onnx");
var parts = new Dictionary<string, Func<bool>>
{
    ["ascii"] = () => StringCost.Measure(Model("lookup"), "word", 0),
    ["cyrillic"] = () => StringCost.Measure(Model("lookup"), "слово", 1000),
    ["call"] = () => CallCost.Measure(Model("tiny")),
};
Console.WriteLine($"Sard {OrtEnv.Instance().GetVersionString()} on .NET {Environment.Version}");
string[] chosen = args.Length > 1 ? args[1..] : [.. parts.Keys];
return chosen.Count(name => !parts[name]());
