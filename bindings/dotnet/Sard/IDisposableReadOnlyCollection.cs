namespace Sard;

/// <summary>A list that disposes of its items when it is disposed of.</summary>
public interface IDisposableReadOnlyCollection<out T> : IReadOnlyList<T>, IDisposable;
