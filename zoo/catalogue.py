"""The table of models. It names recipes without importing them, since they need PyTorch."""

from dataclasses import dataclass

# A float may differ from ONNX Runtime's by this share of the largest value in its tensor.
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Model:
    """How to make one model: `recipe` is a function in zoo.recipes, as `module.function`."""

    recipe: str
    arguments: tuple[str, ...] = ()
    # For a quantised model: the fp32 model with the same inputs that it approximates.
    approximates: str | None = None
    tolerance: float = TOLERANCE
    # For a waveform whose phase follows from rounding errors: only its spectrogram is compared.
    by_spectrogram: bool = False


def _from_both_exporters(name: str, recipe: str, *arguments: str) -> dict[str, Model]:
    return {
        name: Model(recipe, ("torchscript", *arguments)),
        f"{name}-dynamo": Model(recipe, ("dynamo", *arguments)),
    }


def _torchvision(recipe: str, architectures: str) -> dict[str, Model]:
    models: dict[str, Model] = {}
    for architecture in architectures.split():
        models |= _from_both_exporters(architecture.replace("_", "-"), recipe, architecture)
    return models


_GPT2 = "openai-community/gpt2"
_LLAMA = "HuggingFaceTB/SmolLM2-135M-Instruct"
_CLASSIFIERS = """
    alexnet convnext_tiny densenet121 efficientnet_b0 efficientnet_v2_s googlenet inception_v3
    maxvit_t mnasnet0_5 mobilenet_v2 mobilenet_v3_small regnet_x_400mf regnet_y_400mf resnet18
    resnext50_32x4d shufflenet_v2_x0_5 squeezenet1_1 swin_t swin_v2_t vgg11_bn vit_b_32
    wide_resnet50_2
"""
_SEGMENTERS = "deeplabv3_mobilenet_v3_large fcn_resnet50 lraspp_mobilenet_v3_large"

# Architectures that no kernel was tuned on, to show what a new user's model can expect.
UNTUNED: dict[str, Model] = {
    "cspresnet50": Model("vision.random_timm_classifier", ("torchscript", "cspresnet50")),
    "ghostnet": Model("vision.random_timm_classifier", ("torchscript", "ghostnet_100")),
    "hrnet": Model("vision.random_timm_classifier", ("torchscript", "hrnet_w18_small")),
    "mobilevit-dynamo": Model("vision.random_timm_classifier", ("dynamo", "mobilevit_xs")),
    "mixer-dynamo": Model("vision.random_timm_classifier", ("dynamo", "mixer_s16_224")),
    "pvt": Model("vision.random_timm_classifier", ("torchscript", "pvt_v2_b0")),
    "repvgg-dynamo": Model("vision.random_timm_classifier", ("dynamo", "repvgg_a0")),
    "segformer": Model("untrained.vision", ("torchscript", "SemanticSegmentation", "segformer")),
    "ssdlite": Model("vision.ssdlite", ("torchscript",)),
    "yolos-dynamo": Model("untrained.vision", ("dynamo", "ObjectDetection", "yolos")),
    "albert": Model("untrained.text", ("torchscript", "albert")),
    "electra": Model("untrained.text", ("torchscript", "electra")),
    "distilbert-dynamo": Model("untrained.text", ("dynamo", "distilbert")),
    "modernbert": Model("untrained.text", ("torchscript", "modernbert")),
    "mpnet": Model("untrained.text", ("torchscript", "mpnet")),
    "qwen2-dynamo": Model("untrained.text", ("dynamo", "qwen2")),
    "wav2vec2-dynamo": Model("untrained.speech", ("dynamo", "wav2vec2")),
    "conformer": Model("untrained.speech", ("torchscript", "wav2vec2-conformer")),
    "hifigan": Model("untrained.vocoder", ("torchscript",)),
    "rnn": Model("small.recurrent", ("torchscript", "RNN")),
    "extra-trees": Model("classical.forest", ("extra-trees",)),
    "xgboost": Model("classical.forest", ("xgboost",)),
}

MODELS: dict[str, Model] = {
    "minilm": Model("text.minilm", ("model.onnx",)),
    "minilm-int8": Model("text.minilm", ("model_quantized.onnx",), approximates="minilm"),
    **_from_both_exporters("resnet50", "vision.resnet50"),
    **_from_both_exporters("bert", "text.bert", "sdpa"),
    "bert-eager": Model("text.bert", ("torchscript", "eager")),
    **_from_both_exporters("vit", "vision.vit"),
    "gpt2": Model("decoders.from_optimum", (_GPT2,)),
    "gpt2-dynamo": Model("decoders.from_dynamo", (_GPT2,)),
    "llama": Model("decoders.from_optimum", (_LLAMA,)),
    "llama-dynamo": Model("decoders.from_dynamo", (_LLAMA,)),
    "llama-gqa": Model("decoders.from_genai", (_LLAMA, "fp32")),
    "llama-int4": Model("decoders.from_genai", (_LLAMA, "int4"), approximates="llama-gqa"),
    "bert-fused": Model("converted.fused_bert"),
    "bert-int8": Model("converted.dynamic_int8", ("bert", "reduced"), approximates="bert"),
    "bert-int8-full": Model("converted.dynamic_int8", ("bert", "full"), approximates="bert"),
    "resnet50-qdq": Model("converted.qdq", ("resnet50", "reduced"), approximates="resnet50"),
    "resnet50-qdq-full": Model("converted.qdq", ("resnet50", "full"), approximates="resnet50"),
    "perceptron": Model("small.perceptron"),
    **_from_both_exporters("lstm", "small.recurrent", "LSTM"),
    **_from_both_exporters("gru", "small.recurrent", "GRU"),
    "lightgbm": Model("classical.lightgbm_500_trees"),
    "lightgbm-pipeline": Model("classical.pipeline", ("lightgbm",)),
    "xgboost-pipeline": Model("classical.pipeline", ("xgboost",)),
    "forest-pipeline": Model("classical.pipeline", ("forest",)),
    "svm-pipeline": Model("classical.pipeline", ("svm",)),
    "tfidf-pipeline": Model("classical.tfidf_pipeline"),
    "whisper-encoder": Model("seq2seq.whisper_encoder"),
    "whisper-decoder": Model("seq2seq.decoder", ("openai/whisper-tiny", "whisper-encoder")),
    "t5-encoder": Model("seq2seq.t5_encoder"),
    "t5-decoder": Model("seq2seq.decoder", ("google-t5/t5-small", "t5-encoder")),
    # ONNX Runtime's own waveform moves by 2e-4 when its optimiser is switched off.
    "piper": Model("speech.piper", tolerance=1e-3),
    "kokoro": Model("speech.kokoro", tolerance=0.15, by_spectrogram=True),
    "silero-vad": Model("speech.silero_vad"),
    "detr": Model("vision.detr"),
    "faster-rcnn": Model("vision.faster_rcnn"),
    "keras": Model("keras_model.convolutional_recurrent"),
    **_torchvision("vision.random_classifier", _CLASSIFIERS),
    **_torchvision("vision.random_segmenter", _SEGMENTERS),
    **UNTUNED,
}
