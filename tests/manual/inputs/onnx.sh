# shellcheck shell=bash
# A model that multiplies by a matrix, its input, other weights for it, and an unsupported model.
python3 - <<'PYTHON'
import json, struct
from pathlib import Path


def field(number, value):
    """A protobuf field whose value or length is below 128."""
    if isinstance(value, int):
        return bytes([number << 3, value])
    return bytes([number << 3 | 2, len(value)]) + value


def node(op, inputs, output):
    return field(1, b"".join(field(1, name) for name in inputs) + field(2, output) + field(4, op))


def float_input(name, shape=b""):
    return field(11, field(1, name) + field(2, field(1, field(1, 1) + shape)))


def write_model(path, graph, output):
    graph += field(12, field(1, output))
    Path(path).write_bytes(field(1, 8) + field(7, graph) + field(8, field(2, 17)))


shape = field(2, field(1, field(2, b"n")) + field(1, field(1, 2)))
weight = field(8, b"w") + field(2, 1) + 2 * field(1, 2) + field(9, struct.pack("<4f", 1, 2, 3, 4))
product = node(b"MatMul", [b"input", b"w"], b"logits")
write_model("model.onnx", float_input(b"input", shape) + field(5, weight) + product, b"logits")
write_model("other.onnx", float_input(b"x") + node(b"Det", [b"x"], b"y"), b"y")

header = json.dumps({"w": {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]}}).encode()
tuned = struct.pack("<Q", len(header)) + header + struct.pack("<4f", 2, 1, 3, 4)
Path("tuned.safetensors").write_bytes(tuned)
PYTHON
echo 'func main() (rows FLOAT32[1, 2]) { rows = FLOAT32[1, 2]{1.0, 2.0} }' > rows.sl
sluice run rows.sl --fetch rows=rows.npy > /dev/null
