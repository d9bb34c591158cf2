namespace Sard;

/// <summary>A managed copy of a map.</summary>
internal sealed class ManagedMap<TKey, TValue> : Dictionary<TKey, TValue>, IManagedValue
    where TKey : notnull
{
    public ManagedMap(OrtValue keys, OrtValue values)
    {
        foreach (var (key, value) in keys.ToArray<TKey>().Zip(values.ToArray<TValue>()))
            this[key] = value;
    }

    public OrtValue ToOrtValue() => OrtValue.CopyOfMap(Keys, Values);
}
