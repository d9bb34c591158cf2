namespace Sard;

/// <summary>The results of a run.</summary>
internal sealed class DisposableList<T>(int capacity)
    : List<T>(capacity), IDisposableReadOnlyCollection<T> where T : IDisposable
{
    public void Dispose()
    {
        foreach (T item in this) item.Dispose();
    }
}
