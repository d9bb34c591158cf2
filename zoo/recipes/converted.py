"""Other models of the zoo, after ONNX Runtime's offline tools."""

from pathlib import Path

from onnxruntime import quantization
from onnxruntime.transformers import optimizer

from zoo.cache import Cases, Feeds, fetch
from zoo.recipes.samples import photographs


class _Photographs(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        self._remaining = iter(photographs(8))

    def get_next(self) -> Feeds | None:
        image = next(self._remaining, None)
        return None if image is None else {"image": image[None]}


def fused_bert(target: Path) -> Cases:
    source = fetch("bert-eager")
    fused = optimizer.optimize_model(str(source.path), "bert", opt_level=0)
    if not fused.get_fused_operator_statistics()["Attention"]:
        raise RuntimeError("ONNX Runtime's transformer optimiser fused no attention in BERT")
    fused.save_model_to_file(str(target))
    return source.cases()


def dynamic_int8(target: Path, source_name: str, weight_range: str) -> Cases:
    source = fetch(source_name)
    reduced = weight_range == "reduced"
    # A scale for each column makes up for the bit that the reduced range gives away.
    quantization.quantize_dynamic(source.path, target, per_channel=reduced, reduce_range=reduced)
    return source.cases()


def qdq(target: Path, source_name: str, weight_range: str) -> Cases:
    source = fetch(source_name)
    quantization.quantize_static(
        source.path,
        target,
        _Photographs(),
        quant_format=quantization.QuantFormat.QDQ,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        per_channel=True,
        reduce_range=weight_range == "reduced",
    )
    return source.cases()
