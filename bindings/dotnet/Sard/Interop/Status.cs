namespace Sard.Interop;

/// <summary>SardStatus.</summary>
internal enum Status
{
    Ok,
    InvalidArgument,
    NoSuchFile,
    FileError,
    InvalidFile,
    InvalidModel,
    Unsupported,
    NoMemory,
    DeviceError,
    Cancelled,
}
