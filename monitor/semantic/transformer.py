"""Builds 8-bit ONNX graphs of transformer encoders from published weights."""

from collections.abc import Sequence
from itertools import count
from math import isqrt
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from monitor.semantic.signatures import Floats, WeightReader

INPUT_NAME = "input"
# Sums of full-range 8-bit products overflow on processors without VNNI; 7-bit weights do not.
WEIGHT_RANGE = 63


class GraphBuilder:
    """Each `add_` method appends nodes and returns the name of their result."""

    def __init__(self, read_weight: WeightReader, width: int, head_count: int, epsilon: float):
        self._read_weight = read_weight
        self._width, self._head_count, self._epsilon = width, head_count, epsilon
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._names = (f"t{number}" for number in count())

    def serialize_model(self, input_shape: Sequence[int], output: str) -> bytes:
        inputs = [helper.make_tensor_value_info(INPUT_NAME, TensorProto.FLOAT, input_shape)]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        body = helper.make_graph(self._nodes, "encoder", inputs, outputs, self._constants)
        model = helper.make_model(body, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
        return bytes(model.SerializeToString())

    def add_node(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names = [item if isinstance(item, str) else self._add_constant(item) for item in inputs]
        self._nodes.append(helper.make_node(operator, names, [next(self._names)], **attributes))
        return str(self._nodes[-1].output[0])

    def add_patches(self, name: str, positions: Floats, grid_size: int) -> str:
        """Embed the input's patches. `positions` are resampled to `grid_size` patches across."""
        kernel, bias = self._read_layer(name)
        patches = self.add_node("Conv", INPUT_NAME, kernel, bias, strides=kernel.shape[2:])
        flat = self.add_node("Reshape", patches, np.array([1, self._width, -1]))
        planes = positions.T.reshape(self._width, isqrt(len(positions)), -1)
        size = (grid_size, grid_size)
        resampled = [cv2.resize(plane, size, interpolation=cv2.INTER_CUBIC) for plane in planes]
        rows = self.add_node("Transpose", flat, perm=[0, 2, 1])
        return self.add_node("Add", rows, np.reshape(resampled, (self._width, -1)).T)

    def add_attention(self, queries: str, keys: str, values: str) -> str:
        head_width = self._width // self._head_count

        def split_heads(tokens: str, order: list[int]) -> str:
            shape = np.array([1, -1, self._head_count, head_width])
            return self.add_node("Transpose", self.add_node("Reshape", tokens, shape), perm=order)

        queries, keys = split_heads(queries, [0, 2, 1, 3]), split_heads(keys, [0, 2, 3, 1])
        scale = np.array(head_width**-0.5, np.float32)
        scores = self.add_node("Mul", self.add_node("MatMul", queries, keys), scale)
        values = split_heads(values, [0, 2, 1, 3])
        mixed = self.add_node("MatMul", self.add_node("Softmax", scores), values)
        joined = self.add_node("Transpose", mixed, perm=[0, 2, 1, 3])
        return self.add_node("Reshape", joined, np.array([1, -1, self._width]))

    def add_mlp(self, tokens: str, name: str, gelu_approximation: str) -> str:
        wide = self.add_linear(tokens, f"{name}.fc1")
        wide = self.add_node("Gelu", wide, approximate=gelu_approximation)
        # A few tokens have very large activations here, so each token is scaled separately.
        peaks = self.add_node("ReduceMax", wide, np.array([-1]))
        peaks = self.add_node("Max", peaks, np.array(1, np.float32))
        matrix, bias = self._read_layer(f"{name}.fc2")
        scaled = self.add_node("Div", wide, peaks)
        product = self.add_quantised_product(scaled, matrix, np.zeros_like(bias))
        return self.add_node("Add", self.add_node("Mul", product, peaks), bias)

    def add_linear(self, tokens: str, name: str) -> str:
        return self.add_quantised_product(tokens, *self._read_layer(name))

    def add_quantised_product(self, tokens: str, matrix: Floats, bias: Floats) -> str:
        """Multiply in integers, which is several times faster than in floats."""
        scales = np.maximum(np.abs(matrix).max(axis=1), 1e-12) / WEIGHT_RANGE
        quantised = np.rint(matrix.T / scales).astype(np.int8)
        levels, step, zero = (next(self._names) for _ in range(3))
        outputs = [levels, step, zero]
        self._nodes.append(helper.make_node("DynamicQuantizeLinear", [tokens], outputs))
        product = self.add_node("MatMulInteger", levels, quantised, zero)
        real = self.add_node("Cast", product, to=TensorProto.FLOAT)
        scaled = self.add_node("Mul", real, self.add_node("Mul", step, scales))
        return self.add_node("Add", scaled, bias)

    def add_layer_norm(self, tokens: str, name: str) -> str:
        layer = self._read_layer(name)
        return self.add_node("LayerNormalization", tokens, *layer, epsilon=self._epsilon)

    def _read_layer(self, name: str) -> tuple[Floats, Floats]:
        return self._read_weight(f"{name}.weight"), self._read_weight(f"{name}.bias")

    def _add_constant(self, array: NDArray[Any]) -> str:
        self._constants.append(numpy_helper.from_array(array, next(self._names)))
        return str(self._constants[-1].name)
