#include "kernels/math/elementwise.h"

#include <algorithm>
#include <cstring>

#include "kernels/math/element_shortcuts.h"
#include "kernels/shape/axes.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

static_assert(ElementRow::kMaxOperands == Walk::kMaxOperands);

// One call of an elementwise kernel.
class Mapping {
 public:
  Mapping(const KernelContext& context, Tensor& result, RowLoop loop, Coefficients coefficients)
      : loop_(loop),
        coefficients_(coefficients),
        arity_(context.arg_count()),
        out_(writable_elements(result)),
        out_bytes_(element_bytes(result.dtype())) {
    for (int i = 0; i < arity_; ++i) {
      in_[i] = elements(context.arg(i));
      in_bytes_[i] = element_bytes(Access::body(context.arg(i)).dtype);
    }
  }

  void run(int64_t position, const Walk::Offsets& at, unsigned repeated, int64_t count) const {
    ElementRow row{out_ + position * out_bytes_, {}, repeated, count, coefficients_};
    for (int i = 0; i < arity_; ++i) row.in[i] = in_[i] + at[i] * in_bytes_[i];
    loop_(row);
  }

  // For operands that each have all the result's elements, or just one.
  void run_flat(int64_t first, int64_t last, unsigned repeated) const {
    Walk::Offsets at{};
    for (int i = 0; i < arity_; ++i) at[i] = (repeated >> i & 1) != 0 ? 0 : first;
    run(first, at, repeated, last - first);
  }

  // Whether the walk pairs a whole tensor with one short row, such as the means of an image's
  // three colours. A call of the loop for each row would cost more than its arithmetic.
  bool has_short_row(const Walk& walk, int operand) const {
    return arity_ == 2 && walk.rank() == 2 && walk.size(0) <= kLongestShortRow &&
           walk.steps(0)[0] == 1 && walk.steps(0)[1] == 1 && walk.steps(1)[operand] == 0 &&
           in_bytes_[operand] <= sizeof(double);
  }

  // Lays copies of the short row end to end, and runs the loop over many rows at a time.
  void run_tiled(int64_t first_row, int64_t last_row, int64_t length, int operand) const {
    alignas(64) std::array<std::byte, kTileBytes> tile;
    const size_t row_bytes = length * in_bytes_[operand];
    const int64_t rows = std::min<int64_t>(kTileBytes / row_bytes, last_row - first_row);
    for (int64_t i = 0; i < rows; ++i) std::memcpy(&tile[i * row_bytes], in_[operand], row_bytes);
    Mapping tiled = *this;
    tiled.in_[operand] = tile.data();
    for (int64_t row = first_row; row < last_row; row += rows) {
      Walk::Offsets at{};
      at[1 - operand] = row * length;
      tiled.run(row * length, at, 0, std::min(rows, last_row - row) * length);
    }
  }

 private:
  static constexpr int64_t kLongestShortRow = 64;
  static constexpr size_t kTileBytes = 2048;

  RowLoop loop_;
  Coefficients coefficients_;
  int arity_;
  std::byte* out_;
  size_t out_bytes_;
  std::array<const std::byte*, Walk::kMaxOperands> in_{};
  std::array<size_t, Walk::kMaxOperands> in_bytes_{};
};

void map_strided(const KernelContext& context, const Shape& shape, const Mapping& mapping) {
  const int arity = context.arg_count();
  std::array<Strides, Walk::kMaxOperands> strides;
  for (int i = 0; i < arity; ++i) {
    strides[i] = broadcast_strides(context.arg(i).shape(), shape.rank());
  }
  const Walk walk(shape, std::span(strides).first(arity));
  unsigned repeated = 0;
  for (int i = 0; i < arity; ++i) {
    if (walk.steps(0)[i] == 0) repeated |= 1U << i;
    if (!mapping.has_short_row(walk, i)) continue;
    return for_ranges(context.host(), walk.size(1), walk.size(0), [&](int64_t first, int64_t last) {
      mapping.run_tiled(first, last, walk.size(0), i);
    });
  }
  for_ranges(context.host(), shape.count(), 1, [&](int64_t first, int64_t last) {
    walk.rows(first, last, [&](int64_t position, const Walk::Offsets& at, int64_t count) {
      mapping.run(position, at, repeated, count);
    });
  });
}

Shape broadcast_arguments(const InferContext& context) {
  Shape shape;
  for (const Type& arg : context.args) shape = broadcast(shape, arg.shape());
  return shape;
}

}  // namespace

bool widens_elements(const Kernel& kernel, DType dtype) {
  const Role role = kernel.args.back().role;
  return (role == Role::kNumber || role == Role::kFloat || !kernel.dtypes.empty()) &&
         is_narrow(dtype);
}

ElementLoop element_loop(const Kernel& kernel, DType dtype, const CheckedAttributes& attrs) {
  ElementLoop loop =
      kernel.elementwise->loop(widens_elements(kernel, dtype) ? computed_as(dtype) : dtype, attrs);
  loop.primitive = kernel.primitive;
  return loop;
}

void map_elements(KernelContext& context, const ElementLoop& loop) {
  Shape shape = context.arg(0).shape();
  for (int i = 1; i < context.arg_count(); ++i) {
    const Shape& other = context.arg(i).shape();
    if (other.rank() > 0) shape = broadcast(shape, other);
  }
  Tensor result = context.reuse_or_allocate(loop.result, shape);
  const int64_t count = result.count();
  bool flat = true;
  unsigned repeated = 0;
  for (int i = 0; i < context.arg_count(); ++i) {
    const int64_t own = context.arg(i).count();
    if (own == count) continue;
    flat = flat && own == 1;
    repeated |= 1U << i;
  }
  const Mapping mapping(context, result, loop.run, loop.coefficients);
  if (flat) {
    for_ranges(context.host(), count, 1,
               [&](int64_t first, int64_t last) { mapping.run_flat(first, last, repeated); });
  } else if (count > 0) {
    map_strided(context, shape, mapping);
  }
  context.set(0, std::move(result));
}

std::vector<Type> infer_broadcast(const InferContext& context) {
  return {Type(context.args.back().dtype(), broadcast_arguments(context))};
}

std::vector<Type> infer_predicate(const InferContext& context) {
  return {Type(DType::kBool, broadcast_arguments(context))};
}

Kernel with_loops(Kernel kernel, std::function<ElementLoop(DType, const CheckedAttributes&)> loop) {
  kernel.elementwise = std::make_shared<detail::Elementwise>(detail::Elementwise{std::move(loop)});
  if (!kernel.compute) {
    kernel.compute = [elementwise = kernel.elementwise](KernelContext& context) {
      const DType dtype = context.arg(context.arg_count() - 1).dtype();
      map_elements(context, elementwise->loop(dtype, context.attrs()));
    };
  }
  kernel.shortcut = [](const ShortcutUse& use, Shortcut& out) { out = elementwise_shortcut(use); };
  kernel.effects = Effects::kNone;
  kernel.fails_only_on_sizes = true;
  return kernel;
}

Kernel elementwise_kernel(const char* name, const char* doc, Role role, int arity,
                          const RowLoops& loops, bool gives_bool, GradientRule gradient) {
  const std::vector<Arg> unary{{"x", role}}, binary{{"a", role}, {"b", role}};
  Kernel kernel = with_loops(
      {
          .name = name,
          .doc = doc,
          .args = arity == 1 ? unary : binary,
          .infer = gives_bool ? infer_predicate : infer_broadcast,
          .gradient = gradient,
      },
      [loops](DType dtype, const CheckedAttributes& attrs) {
        ElementLoop loop = loops[dtype];
        if (attrs.all().empty()) return loop;
        if (attrs.has("alpha")) loop.coefficients.alpha = attrs.real("alpha");
        if (attrs.has("beta")) loop.coefficients.beta = attrs.real("beta");
        return loop;
      });
  kernel.fails_only_on_sizes =
      std::ranges::none_of(kDTypes, [&](DType dtype) { return loops[dtype].may_throw; });
  return kernel;
}

}  // namespace sluice
