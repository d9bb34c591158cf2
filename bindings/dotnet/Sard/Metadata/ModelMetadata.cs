namespace Sard;

/// <summary>What a model says of itself. Absent text is "".</summary>
public sealed class ModelMetadata
{
    internal unsafe ModelMetadata(NativeModelInfo* info)
    {
        ProducerName = Native.ReadText(info->ProducerName);
        GraphName = Native.ReadText(info->GraphName);
        Domain = Native.ReadText(info->Domain);
        Description = Native.ReadText(info->Description);
        GraphDescription = Native.ReadText(info->GraphDescription);
        Version = info->ModelVersion;
        foreach (var entry in new Span<NativeProperty>(info->Metadata, (int)info->MetadataCount))
            CustomMetadataMap[Native.ReadText(entry.Key)] = Native.ReadText(entry.Value);
    }

    /// <summary>The tool that wrote the model.</summary>
    public string ProducerName { get; }

    /// <summary>The name of the main graph.</summary>
    public string GraphName { get; }

    /// <summary>The model's namespace.</summary>
    public string Domain { get; }

    /// <summary>The model's documentation.</summary>
    public string Description { get; }

    /// <summary>The main graph's documentation.</summary>
    public string GraphDescription { get; }

    /// <summary>The model's version, or <see cref="long.MaxValue"/> if it has none.</summary>
    public long Version { get; }

    /// <summary>The model's own keys and values.</summary>
    public Dictionary<string, string> CustomMetadataMap { get; } = [];
}
