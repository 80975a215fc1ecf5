// Random ops. They follow the seed of the run, so the attribute `seed` is ignored.
#include "onnx/node.h"

namespace sluice::onnx {
namespace {

Term drawn(const Node& n, std::string_view kernel, const Terms& sizes, DType dtype,
           Attributes attributes) {
  Shape shape;
  Terms args;
  for (const Term& size : sizes) {
    shape.push_back(size.integer().value_or(-1));
    if (!size.integer()) args.push_back(size);
  }
  attributes.insert({{"shape", shape}, {"dtype", dtype}});
  return n.writer.call(kernel, joined(args, n.writer.random_keys()), attributes);
}

// If the node has an input, the result takes its shape and, by default, its dtype.
Term drawn(const Node& n, std::string_view kernel, const Attributes& attributes) {
  return n.has(0) ? drawn(n, kernel, sizes(n.in(0)), n.dtype("dtype", n.in(0).dtype()), attributes)
                  : drawn(n, kernel, n.integers("shape", 0), n.dtype("dtype", DType::kFloat32),
                          attributes);
}

Term translate_normal(const Node& n) {
  return drawn(n, "random_normal", {{"mean", n.real("mean", 0)}, {"scale", n.real("scale", 1)}});
}

Term translate_uniform(const Node& n) {
  return drawn(n, "random_uniform", {{"low", n.real("low", 0)}, {"high", n.real("high", 1)}});
}

Term translate_bernoulli(const Node& n) {
  const Term chance = widened(n.in(0));
  return cast(drawn(n, "random_uniform", sizes(chance), chance.dtype(), {}) < chance,
              n.dtype("dtype", n.in(0).dtype()));
}

Term translate_multinomial(const Node& n) {
  return call(
      "multinomial", joined({n.in(0)}, n.writer.random_keys()),
      {{"sample_size", n.integer("sample_size", 1)}, {"dtype", n.dtype("dtype", DType::kInt32)}});
}

Terms translate_dropout(const Node& n) {
  const Term& x = n.in(0);
  const bool may_train = n.has(2) && n.in(2).integer() != 0;
  const Terms settings = may_train ? joined({n.has(1) ? scalar(n.in(1)) : 0.5, scalar(n.in(2))},
                                            n.writer.random_keys())
                                   : Terms();
  const auto dropped = [&](const Term& all) {
    return may_train ? call("dropout", joined({all}, settings)) : all;
  };
  if (!n.wants(1)) return {dropped(x)};
  const Term kept = dropped(fill(number_like(x, 1), sizes(x))) != 0;
  return {dropped(x), n.opset < 10 ? cast(kept, x.dtype()) : kept};
}

}  // namespace

Rules random_rules() {
  return {
      {"Bernoulli", "dtype seed", translate_bernoulli},
      {"Dropout", "ratio seed", translate_dropout, 7},
      {"Multinomial", "dtype sample_size seed", translate_multinomial},
      {"RandomNormal", "dtype mean scale seed shape", translate_normal},
      {"RandomNormalLike", "dtype mean scale seed", translate_normal},
      {"RandomUniform", "dtype high low seed shape", translate_uniform},
      {"RandomUniformLike", "dtype high low seed", translate_uniform},
  };
}

}  // namespace sluice::onnx
