// 2-D convolution: the kernels.
#include "kernels/nn/conv_plan.h"
#include "kernels/nn/gradient_rules.h"

namespace sluice::dense {
namespace {

// `args` holds the shapes of grad, x, w, and then the corners or optionally y.
Convolution checked_backward(Shapes args, const CheckedAttributes& attrs, bool pooled) {
  const Convolution conv(args.subspan(1, 2), attrs, pooled);
  expect_shape("grad", args[0], conv.result.shape());
  if (pooled) {
    expect_shape("corners", args[3], conv.corners_shape());
  } else if (fuses_relu(attrs) != (args.size() > 3)) {
    fail("y must be given after a ReLU, and only then");
  } else if (args.size() > 3) {
    expect_shape("y", args[3], conv.result.shape());
  }
  return conv;
}

void compute_conv_grad(KernelContext& c, bool pooled) {
  const Convolution conv = checked_backward(shapes_of(c), c.attrs(), pooled);
  const Wanted wanted(c.attrs(), 3);
  const Tensor grad = c.arg_count() > 3 && !pooled ? before_relu(c, 0, 3) : c.arg(0);
  const uint8_t* corners = pooled ? elements<uint8_t>(c.arg(3)) : nullptr;
  ConvGradients out;
  if (wanted[0]) out.x = c.allocate(grad.dtype(), c.arg(1).shape());
  if (wanted[1]) out.w = c.allocate(grad.dtype(), c.arg(2).shape());
  if (wanted[2]) out.bias = c.allocate(grad.dtype(), {conv.y.channels});
  convolve_backward(c.host(), conv, {grad, c.arg(1), c.arg(2), corners}, out);
  wanted.set(c, {std::move(out.x), std::move(out.w), std::move(out.bias)});
}

void add_conv(Registry& registry, const std::string& name, const char* doc, bool pooled) {
  const Arg x{"x", Role::kFloat}, w{"w", Role::kFloat};
  std::vector<AttributeSpec> attrs = conv_attributes();
  registry.add({
      .name = name,
      .doc = doc,
      .args = {x, w, {"bias", Role::kFloat, Count::kOptional}},
      .attrs = attrs,
      .infer =
          [pooled](const InferContext& c) {
            const Convolution conv(shapes_of(c), c.attrs, pooled);
            std::vector<Type> types{{c.args[0].dtype(), conv.result.shape()}};
            if (pooled) types.emplace_back(DType::kUint8, conv.corners_shape());
            return types;
          },
      .compute = pooled ? std::function(compute_conv_max_pool) : conv_computation(),
      .gradient = [name](Gradient& b) { differentiate_convolution(b, name); },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
  attrs.push_back(Wanted::attribute());
  registry.add({
      .name = name + "_grad",
      .doc = "Gradients of " + name + ".",
      .args = {{"grad", Role::kFloat},
               x,
               w,
               pooled ? Arg{.name = "corners", .role = Role::kTensor, .dtype = DType::kUint8}
                      : Arg{"y", Role::kFloat, Count::kOptional}},
      .attrs = attrs,
      .infer =
          [pooled](const InferContext& c) {
            const std::vector<Shape> s = shapes_of(c);
            checked_backward(s, c.attrs, pooled);
            return Wanted(c.attrs, 3).types(c.args[0].dtype(), {s[1], s[2], {s[2][0]}});
          },
      .compute = [pooled](KernelContext& c) { compute_conv_grad(c, pooled); },
      .gradient = [name](Gradient& b) { differentiate_convolution_grad(b, name); },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
}

}  // namespace

std::vector<AttributeSpec> conv_attributes() {
  std::vector<AttributeSpec> attrs = window_attributes();
  attrs.insert(attrs.end(), {{"group", AttributeKind::kInt, 1},
                             {"out_layout", AttributeKind::kString},
                             activation_attribute()});
  return attrs;
}

void add_conv_kernels(Registry& registry) {
  add_conv(registry, "conv",
           "2-D convolution with w [filters, channels / group, height, width], plus the bias; then "
           "the activation: none, relu or hard_swish.",
           false);
  add_conv(registry, "conv_max_pool",
           "conv with no activation but relu, then the maximum of each 2 x 2 square. The second "
           "result is for the gradient.",
           true);
}

}  // namespace sluice::dense
