"""Speaks with sherpa-onnx and a Piper voice, with no noise: speak.py VOICE TOKENS"""

import sys

import sherpa_onnx

voice, tokens = sys.argv[1:]
vits = sherpa_onnx.OfflineTtsVitsModelConfig(
    model=voice, tokens=tokens, noise_scale=0, noise_scale_w=0
)
model = sherpa_onnx.OfflineTtsModelConfig(vits=vits)
speaker = sherpa_onnx.OfflineTts(sherpa_onnx.OfflineTtsConfig(model=model))
settings = sherpa_onnx.GenerationConfig()
settings.phoneme_codepoints = [list(map(ord, "ðə bɛst wɛðɚ."))]
print(*speaker.generate("The best weather.", settings).samples)
