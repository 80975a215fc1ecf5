#include "kernels/text/common.h"

#include <algorithm>

#include "kernels/shape/axes.h"

namespace sluice {
namespace strings {
namespace {

int64_t total_length(const Tensor& tensor) {
  if (tensor.dtype() != DType::kString) return 0;
  int64_t bytes = 0;
  for (const std::string& text : tensor.values<std::string>()) bytes += std::ssize(text);
  return bytes;
}

}  // namespace

Arg text_arg(const char* name, Count count) {
  return {.name = name, .role = Role::kTensor, .count = count, .dtype = DType::kString};
}

std::function<std::vector<Type>(const InferContext&)> broadcast_as(DType dtype) {
  return [dtype](const InferContext& context) -> std::vector<Type> {
    Shape shape;
    for (const Type& arg : context.args) shape = broadcast(shape, arg.shape());
    return {Type(dtype, shape)};
  };
}

Broadcast::Broadcast(const KernelContext& context, int64_t cost) : context_(context) {
  int64_t bytes = 0;
  for (int i = 0; i < context.arg_count(); ++i) {
    const Tensor& tensor = context.arg(i);
    if (tensor.shape().rank() > 0) shape_ = broadcast(shape_, tensor.shape());
    bytes += total_length(tensor);
  }
  count_ = shape_.count();
  context.host().charge(bytes * cost);
}

int64_t Broadcast::repeated_index(const Shape& own, int64_t position) const {
  int64_t index = 0;
  int64_t stride = 1;
  for (int back = 1; back <= own.rank(); ++back) {
    const int64_t size = shape_[shape_.rank() - back];
    const int64_t own_size = own[own.rank() - back];
    if (own_size > 1) index += position % size * stride;
    stride *= own_size;
    position /= size;
  }
  return index;
}

// Avoids allocate(), whose memory estimate would assume that each word of a long text is as long as
// the text.
TextResult::TextResult(const KernelContext& context, const Shape& shape)
    : host_(context.host()), tensor_(uninitialized(DType::kString, shape, host_.pool())) {
  constexpr int64_t kWorkPerString = 16;
  host_.charge(tensor_.count() * kWorkPerString);
}

void TextResult::charge() {
  if (host_.stopping()) fail<Cancelled>("stopped");
  charge_text(tensor_, bytes_);
  host_.charge(bytes_ - next_charge_ + kBytesBetweenCharges);
  next_charge_ = bytes_ + kBytesBetweenCharges;
}

Pieces cut_each(const KernelContext& context,
                FunctionRef<void(std::string_view text, std::vector<std::string_view>& out)> cut) {
  constexpr int64_t kUsualBytesPerPiece = 4;
  constexpr int64_t kMostReserved = 1 << 16;
  const int64_t bytes = total_length(context.arg(0));
  context.host().charge(bytes);
  Pieces pieces;
  pieces.all.reserve(std::min(bytes / kUsualBytesPerPiece, kMostReserved));
  for (const std::string& text : context.arg(0).values<std::string>()) {
    const int64_t before = std::ssize(pieces.all);
    cut(text, pieces.all);
    pieces.counts.push_back(std::ssize(pieces.all) - before);
  }
  return pieces;
}

std::vector<Type> piece_types(const InferContext& context, bool padded) {
  Shape shape = padded ? context.args[0].shape() : Shape();
  shape.push_back(-1);
  std::vector<Type> types{Type(DType::kString, shape)};
  if (context.assigned.size() > 1) types.emplace_back(DType::kInt64, context.args[0].shape());
  return types;
}

void set_pieces(KernelContext& context, const Pieces& pieces, bool padded) {
  const int64_t most = pieces.counts.empty() ? 0 : std::ranges::max(pieces.counts);
  Shape shape = padded ? context.arg(0).shape() : Shape();
  shape.push_back(padded ? most : std::ssize(pieces.all));
  TextResult result(context, shape);
  const std::string_view* piece = pieces.all.data();
  int64_t row = 0;
  for (const int64_t count : pieces.counts) {
    // The pieces are no longer than the argument, so they need not be charged until the kernel
    // ends.
    for (int64_t i = 0; i < count; ++i) result[row + i] += *piece++;
    row += padded ? most : count;
  }
  context.set(0, result.finish());
  if (context.result_count() > 1) context.set(1, Tensor(context.arg(0).shape(), pieces.counts));
}

std::string place_in(const Shape& shape, int64_t position) {
  if (shape.rank() == 0) return "";
  Shape index = shape;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return "element " + to_string(index) + ": ";
}

const std::string* constant_text(const InferContext& context, size_t arg) {
  if (arg >= context.constants.size() || !context.constants[arg].has_value()) return nullptr;
  const Tensor& constant = context.constants[arg];
  const bool is_text = constant.dtype() == DType::kString && constant.shape().rank() == 0;
  return is_text ? elements<std::string>(constant) : nullptr;
}

}  // namespace strings

void add_text_kernels(Registry& registry) {
  strings::add_edit_kernels(registry);
  strings::add_split_kernels(registry);
  strings::add_convert_kernels(registry);
  strings::add_format_kernel(registry);
  strings::add_regex_kernels(registry);
  strings::add_record_kernels(registry);
}

}  // namespace sluice
