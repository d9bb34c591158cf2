// Usage: tests MODEL_FOLDER [PART_OF_A_NAME]
// Runs each public method of each class whose name ends with "Tests".
using System.Reflection;

Support.Folder = args[0];
var tests = Assembly.GetExecutingAssembly().GetTypes()
    .Where(type => type.Name.EndsWith("Tests", StringComparison.Ordinal))
    .SelectMany(type => type.GetMethods(BindingFlags.Public | BindingFlags.Static))
    .Where(test => test.Name.Contains(args.ElementAtOrDefault(1) ?? ""))
    .ToList();
int failures = 0;
foreach (MethodInfo test in tests)
{
    try
    {
        test.CreateDelegate<Action>()();
    }
    catch (Exception failure)
    {
        failures++;
        Console.WriteLine($"FAILED {test.Name}: {failure}");
    }
}
Console.WriteLine(
    $"{tests.Count - failures} passed and {failures} failed on .NET {Environment.Version}");
return failures == 0 && tests.Count > 0 ? 0 : 1;
