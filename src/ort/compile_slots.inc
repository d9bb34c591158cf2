// The slots of OrtCompileApi, in order. slots.inc explains the macros.

RETURNS(void, ReleaseModelCompilationOptions, OrtModelCompilationOptions *)
STATUS(CreateModelCompilationOptionsFromSessionOptions, const OrtEnv *, const OrtSessionOptions *,
    OrtModelCompilationOptions **)
STATUS(ModelCompilationOptions_SetInputModelPath, OrtModelCompilationOptions *, const OrtChar *)
STATUS(ModelCompilationOptions_SetInputModelFromBuffer, OrtModelCompilationOptions *, const void *,
    size_t)
STATUS(ModelCompilationOptions_SetOutputModelPath, OrtModelCompilationOptions *, const OrtChar *)
NO_EFFECT(ModelCompilationOptions_SetOutputModelExternalInitializersFile)
STATUS(ModelCompilationOptions_SetOutputModelBuffer, OrtModelCompilationOptions *, OrtAllocator *,
    void **, size_t *)
STATUS(ModelCompilationOptions_SetEpContextEmbedMode, OrtModelCompilationOptions *, bool)
STATUS(CompileModel, const OrtEnv *, const OrtModelCompilationOptions *)
STATUS(ModelCompilationOptions_SetFlags, OrtModelCompilationOptions *, uint32_t)
MISSING(ModelCompilationOptions_SetEpContextBinaryInformation)
STATUS(ModelCompilationOptions_SetGraphOptimizationLevel, OrtModelCompilationOptions *,
    GraphOptimizationLevel)
STATUS(ModelCompilationOptions_SetOutputModelWriteFunc, OrtModelCompilationOptions *,
    OrtWriteBufferFunc, void *)
MISSING(ModelCompilationOptions_SetOutputModelGetInitializerLocationFunc)
MISSING(ModelCompilationOptions_SetInputModel)
MISSING(ModelCompilationOptions_SetWeightlessEnabled)
MISSING(ModelCompilationOptions_SetEpContextDataWriteFunc)
MISSING(ModelCompilationOptions_SetOutputModelExternalInitializersBuffer)
NO_EFFECT(ModelCompilationOptions_SetOutputModelExternalInitializersAlignment)
#if ORT_API_VERSION >= 32 // The published header that the tests read may be older.
MISSING(ModelCompilationOptions_SetWeightlessMode)
#endif
