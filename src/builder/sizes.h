// Sizes and ranks, for builder functions that compose several ops. A known size is passed as a
// number, so that the types derived from it stay fixed.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "sluice/var.h"

namespace sluice {

// Refuses a number, and a Var that is not a tensor.
const Var& tensor_of(const Operand& x);
int rank_of(const Operand& x);
// `what` names x in the message.
void expect_rank(const Operand& x, int rank, std::string_view what);
void expect_rank_from(const Operand& x, int least, std::string_view what);
[[noreturn]] void refuse_for(const Operand& x, std::string_view cause);

std::optional<int64_t> known_integer(const Operand& value);
Operand size_of(const Operand& x, int axis);
std::vector<Operand> sizes_of(const Operand& x);
Operand size_product(const Operand& a, const Operand& b);

// Refuses other sizes, or fails the run where they are not known yet.
void expect_size(const Operand& x, int axis, const Operand& size, std::string_view what);
void expect_sizes(const Operand& x, const std::vector<Operand>& sizes, std::string_view what);

// The INT64 numbers from 0 up to `count`.
Var positions_below(Builder& builder, const Operand& count, Origin origin = {});
// Emits nothing if x has the dtype already.
Var in_dtype(const Operand& x, DType dtype);

}  // namespace sluice
