#include "builder/sizes.h"

#include "base/fail.h"
#include "builder/core/draft.h"
#include "sluice/ops.h"

namespace sluice {

void refuse_for(const Operand& x, std::string_view cause) {
  if (!x.var().has_value()) refuse_at(x.origin(), cause);
  Draft::of(x.var().builder()).refuse(x.origin(), cause);
}

const Var& tensor_of(const Operand& x) {
  if (x.is_number()) refuse_for(x, "this takes a tensor, not a number");
  if (!x.var().has_value()) refuse_for(x, kEmptyVar);
  if (!x.var().type().is_tensor()) {
    refuse_for(x, "this takes a tensor, not " + to_string(x.var().type()));
  }
  return x.var();
}

int rank_of(const Operand& x) { return tensor_of(x).type().shape().rank(); }

void expect_rank(const Operand& x, int rank, std::string_view what) {
  if (rank_of(x) == rank) return;
  refuse_for(x, fmt::format("{} must have {} {}, unlike {}", what, rank,
                            rank == 1 ? "axis" : "axes", to_string(x.var().type())));
}

void expect_rank_from(const Operand& x, int least, std::string_view what) {
  if (rank_of(x) >= least) return;
  refuse_for(x, fmt::format("{} must have {} or more axes, unlike {}", what, least,
                            to_string(x.var().type())));
}

std::optional<int64_t> known_integer(const Operand& value) {
  const auto* number = value.is_number() ? std::get_if<int64_t>(&value.number()) : nullptr;
  return number != nullptr ? std::optional(*number) : std::nullopt;
}

Operand size_of(const Operand& x, int axis) {
  const int64_t known = x.var().type().shape()[axis < 0 ? axis + rank_of(x) : axis];
  if (known >= 0) return {known, x.origin()};
  return {size(x.var(), axis, x.origin()), x.origin()};
}

std::vector<Operand> sizes_of(const Operand& x) {
  std::vector<Operand> sizes;
  sizes.reserve(rank_of(x));
  for (int axis = 0; axis < rank_of(x); ++axis) sizes.push_back(size_of(x, axis));
  return sizes;
}

Operand size_product(const Operand& a, const Operand& b) {
  const std::optional<int64_t> first = known_integer(a), second = known_integer(b);
  if (first == 1) return b;
  if (second == 1) return a;
  if (!first || !second) return {a * b, a.origin()};
  int64_t product = 0;
  if (__builtin_mul_overflow(*first, *second, &product)) refuse_for(a, "the size is too large");
  return {product, a.origin()};
}

void expect_size(const Operand& x, int axis, const Operand& size, std::string_view what) {
  const Operand actual = size_of(x, axis);
  const std::string subject = fmt::format("the size of axis {} of {}", axis, what);
  if (!actual.is_number() || !known_integer(size)) {
    apply("check_range", {actual, size, size}, {{"what", subject}}, x.origin());
  } else if (known_integer(actual) != known_integer(size)) {
    refuse_for(x, fmt::format("{} is {}, but must be {}", subject, *known_integer(actual),
                              *known_integer(size)));
  }
}

void expect_sizes(const Operand& x, const std::vector<Operand>& sizes, std::string_view what) {
  expect_rank(x, static_cast<int>(sizes.size()), what);
  for (int axis = 0; axis < std::ssize(sizes); ++axis) expect_size(x, axis, sizes[axis], what);
}

Var positions_below(Builder& builder, const Operand& count, Origin origin) {
  const Var positions = range(builder, {0, origin}, count);
  return count.is_number() ? reshape(positions, {count}, origin) : positions;
}

Var in_dtype(const Operand& x, DType dtype) {
  return tensor_of(x).type().dtype() == dtype ? x.var() : cast(x.var(), dtype, x.origin());
}

}  // namespace sluice
