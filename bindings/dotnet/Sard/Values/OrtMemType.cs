namespace Sard;

/// <summary>Whether memory that a device uses lies on the CPU.</summary>
public enum OrtMemType
{
    /// <summary>On the CPU.</summary>
    CpuInput = -2,
    /// <summary>On the CPU.</summary>
    CpuOutput = -1,
    /// <summary>On the CPU.</summary>
    Cpu = CpuOutput,
    /// <summary>On the device.</summary>
    Default = 0,
}
