namespace Sard;

/// <summary>The least severe messages to show. The first three match SardLogLevel.</summary>
public enum OrtLoggingLevel
{
    /// <summary>All messages.</summary>
    ORT_LOGGING_LEVEL_VERBOSE,
    /// <summary>Information and warnings.</summary>
    ORT_LOGGING_LEVEL_INFO,
    /// <summary>Warnings.</summary>
    ORT_LOGGING_LEVEL_WARNING,
    /// <summary>None, since errors are thrown.</summary>
    ORT_LOGGING_LEVEL_ERROR,
    /// <summary>None.</summary>
    ORT_LOGGING_LEVEL_FATAL,
}
