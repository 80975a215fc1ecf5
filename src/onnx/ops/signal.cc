// Fourier transforms, as products with a matrix in FLOAT64, and their windows.
#include <numbers>

#include "onnx/node.h"

namespace sluice::onnx {
namespace {

struct Fourier {
  bool inverse = false;
  bool one_sided = false;
};

// Transforms along the second-to-last axis. The last axis holds the real part and perhaps the
// imaginary one. A signal shorter than `length` is padded with zeros, and a longer one cut.
Term transformed(const Term& signal, const Term& length, Fourier how) {
  Writer& writer = signal.writer();
  const int64_t parts = signal.shape()[axis_in(signal, -1)];
  if (parts < 0) unsupported("a signal whose last size only a run can tell");
  if (parts != 1 && parts != 2) fail("the signal's last size must be 1 or 2, not {}", parts);
  const bool to_real = how.inverse && how.one_sided;
  const Term half = length / 2 + 1;
  const Term used = least(size(signal, -2), to_real ? half : length);
  const Term x = cast(slice(signal, -2, 0, used), DType::kFloat64);
  const Term sources = unsqueeze(positions(writer, used), {1});
  const Term turns =
      sources * positions(writer, how.one_sided && !to_real ? half : length) % length;
  const Term count = cast(length, DType::kFloat64);
  const Term angles = positions(writer, length, DType::kFloat64) * (how.inverse ? 2 : -2) *
                      std::numbers::pi / count;
  Term scale = how.inverse ? 1 / count : number_like(count, 1);
  // Every frequency but 0 and the Nyquist frequency also stands for its mirror image.
  if (to_real) scale = where(sources * 2 % length == 0, scale, scale * 2);
  const Term cosines = gather(call("cos", {angles}), turns) * scale,
             sines = gather(call("sin", {angles}), turns) * scale;
  const auto times = [&](int part, const Term& matrix) {
    return call("matmul", {gather(x, part, -1), matrix});
  };
  Terms result{parts == 1 ? times(0, cosines) : times(0, cosines) - times(1, sines)};
  if (!to_real)
    result.push_back(parts == 1 ? times(0, sines) : times(0, sines) + times(1, cosines));
  for (Term& part : result) part = unsqueeze(part, {part.rank()});
  return cast(concat(result, -1), signal.dtype());
}

Term translate_dft(const Node& n) {
  const Term& x = n.in(0);
  const Fourier how{n.flag("inverse"), n.flag("onesided")};
  const Term given =
      n.has(2) ? scalar(n.in(2)) : n.writer.constant(n.integer("axis", n.opset < 20 ? 1 : -2));
  // The last axis cannot be transformed, so the axis is resolved against x without it.
  return on_axis(gather(x, 0, -1), where(given < 0, given + 1, given), [&](int axis) {
    const Term own = how.inverse && how.one_sided ? (size(x, axis) - 1) * 2 : size(x, axis);
    const Term length = n.has(1) ? cast(scalar(n.in(1)), DType::kInt64) : own;
    return move_axis(transformed(move_axis(x, axis, -2), length, how), -2, axis);
  });
}

Term translate_stft(const Node& n) {
  const Term signal = n.in(0).rank() == 2 ? unsqueeze(n.in(0), {2}) : n.in(0);
  const Term step = cast(scalar(n.in(1)), DType::kInt64);
  const Term length = n.has(2) ? size(n.in(2), 0) : cast(scalar(n.in(3)), DType::kInt64);
  const Term starts = positions(n.writer, (size(signal, 1) - length) / step + 1) * step;
  const Term frames = gather(signal, unsqueeze(starts, {1}) + positions(n.writer, length), 1);
  return transformed(n.has(2) ? frames * unsqueeze(n.in(2), {1}) : frames, length,
                     {.one_sided = n.flag("onesided", true)});
}

Rule cosine_window(const char* op, double constant, double first, double second) {
  return {
      op, "output_datatype periodic", [=](const Node& n) {
        const Term length = cast(scalar(n.in(0)), DType::kInt64);
        const Term period = cast(n.flag("periodic", true) ? length : length - 1, DType::kFloat64);
        const Term angles =
            positions(n.writer, length, DType::kFloat64) * (2 * std::numbers::pi) / period;
        return cast(constant - call("cos", {angles}) * first + call("cos", {angles * 2}) * second,
                    n.dtype("output_datatype", DType::kFloat32));
      }};
}

}  // namespace

Rules signal_rules() {
  return {
      {"DFT", "axis inverse onesided", translate_dft},
      {"STFT", "onesided", translate_stft},
      cosine_window("BlackmanWindow", 0.42, 0.5, 0.08),
      cosine_window("HammingWindow", 25.0 / 46, 21.0 / 46, 0),
      cosine_window("HannWindow", 0.5, 0.5, 0),
  };
}

}  // namespace sluice::onnx
