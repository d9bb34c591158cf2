"""A Keras model through tf2onnx: channels last, "same" padding, and a recurrent loop."""

from pathlib import Path

import keras
from keras import layers

from zoo.cache import DEFAULT_CASE, Cases
from zoo.recipes.samples import photographs


def convolutional_recurrent(target: Path) -> Cases:
    keras.utils.set_random_seed(0)
    image = keras.Input((96, 96, 3), name="image")
    features = layers.Conv2D(32, 3, strides=2, padding="same")(image)
    features = layers.ReLU(6)(layers.BatchNormalization()(features))
    branch = layers.SeparableConv2D(32, 5, padding="same", activation="swish")(features)
    features = layers.MaxPooling2D(3, strides=2, padding="same")(features + branch)
    features = layers.Conv2D(64, 3, dilation_rate=2, activation="elu")(features)
    rows = layers.Reshape((10, -1))(layers.AveragePooling2D(2)(features))
    rows = layers.LayerNormalization()(rows)
    rows = layers.Bidirectional(layers.LSTM(64, return_sequences=True))(rows)
    rows = layers.MultiHeadAttention(4, 16)(rows, rows) + rows
    model = keras.Model(image, layers.Dense(10, activation="softmax")(layers.GRU(48)(rows)))

    images = photographs(3, 96, 96).transpose(0, 2, 3, 1)
    model(images)  # Keras exports only a model that has been called.
    model.export(str(target), format="onnx", verbose=False)
    return {DEFAULT_CASE: {"image": images[:1]}, "batch3": {"image": images}}
