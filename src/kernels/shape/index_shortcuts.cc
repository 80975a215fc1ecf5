#include "kernels/shape/index_shortcuts.h"

#include <cstring>

namespace sluice {
namespace {

bool takes_scalar_indices(const ShortcutUse& use, int indices) {
  return holds_plain_elements(use.args[0]) &&
         std::ranges::all_of(use.args.subspan(1, indices), &Type::is_scalar);
}

// The flat index of the element or row that the indices name, or -1 if one is out of range.
int64_t indexed_part(const ShortCall& call, int indices, bool counts_from_end) {
  const Shape& shape = call.tensor(0).shape;
  int64_t part = 0;
  for (int axis = 0; axis < indices; ++axis) {
    int64_t index = call.integer(axis + 1);
    if (index < 0 && counts_from_end) index += shape[axis];
    if (index < 0 || index >= shape[axis]) return -1;
    part = part * shape[axis] + index;
  }
  return part;
}

template <class T>
T* elements_of(const TensorBody& tensor) {
  return static_cast<T*>(tensor.data);
}

// `like` has the row's rank.
bool read_row(ShortCall& call, const Shape& like, int indices, bool counts_from_end) {
  const TensorBody& data = call.tensor(0);
  const int64_t part = indexed_part(call, indices, counts_from_end);
  const int64_t count = small_count({data.shape.begin() + indices, data.shape.end()});
  if (part < 0 || count < 0) return false;
  TensorBody& row = call.give_new(data.dtype, like, count);
  for (int axis = 0; axis < like.rank(); ++axis) row.shape[axis] = data.shape[indices + axis];
  const size_t bytes = count * element_bytes(data.dtype);
  std::memcpy(row.data, elements_of<std::byte>(data) + part * bytes, bytes);
  call.charge(count);
  return true;
}

template <class T>
bool write_row(ShortCall& call, int indices, Scatter how) {
  const Shape& whole = call.tensor(0).shape;
  const TensorBody& update = call.tensor(indices + 1);
  const int64_t row = indexed_part(call, indices, true);
  if (row < 0 || update.count > ShortCall::kMostElements || !call.may_overwrite(0) ||
      !std::equal(update.shape.begin(), update.shape.end(), whole.begin() + indices)) {
    return false;
  }
  scatter_stretch(how, elements_of<T>(update), update.count,
                  static_cast<T*>(call.give_argument(0)) + row * update.count);
  call.charge(update.count);
  return true;
}

}  // namespace

Shortcut read_shortcut(const ShortcutUse& use, bool counts_from_end) {
  const int indices = static_cast<int>(use.args.size()) - 1;
  if (!takes_scalar_indices(use, indices)) return {};
  if (!use.results[0].is_scalar()) {
    if (is_surely_large(use.results[0])) return {};
    return {.run = [=, like = use.results[0].shape()](ShortCall& call) {
      return read_row(call, like, indices, counts_from_end);
    }};
  }
  return visit_plain(use.args[0].dtype(), [&]<class T>() -> Shortcut {
    const auto read = [=](ShortCall& call) {
      const int64_t at = indexed_part(call, indices, counts_from_end);
      if (at >= 0) call.give(word_of(elements_of<T>(call.tensor(0))[at]));
      return at >= 0;
    };
    return {.run = read,
            .is_instruction = true,
            .primitive = Primitive::kReadElement,
            .counts_from_end = counts_from_end};
  });
}

Shortcut write_shortcut(const ShortcutUse& use, Scatter how) {
  const int indices = static_cast<int>(use.args.size()) - 2;
  if (!takes_scalar_indices(use, indices)) return {};
  return visit_plain(use.args[0].dtype(), [&]<class T>() -> Shortcut {
    if (!use.args.back().is_scalar()) {
      return {.run = [=](ShortCall& call) { return write_row<T>(call, indices, how); }};
    }
    const auto write = [=](ShortCall& call) {
      const int64_t at = indexed_part(call, indices, true);
      if (at < 0 || !call.may_overwrite(0)) return false;
      const T update = element_of<T>(call.word(indices + 1));
      scatter_stretch(how, &update, 1, static_cast<T*>(call.give_argument(0)) + at);
      return true;
    };
    return {.run = write,
            .is_instruction = true,
            .primitive = how == Scatter::kNone  ? Primitive::kWriteElement
                         : how == Scatter::kAdd ? Primitive::kAddToElement
                                                : Primitive::kNone};
  });
}

Shortcut check_shortcut() {
  const auto check = [](ShortCall& call) {
    const int64_t part = indexed_part(call, call.arg_count() - 1, true);
    call.give({.integer = part});
    return part >= 0;
  };
  return {.run = check, .is_instruction = true, .primitive = Primitive::kCheckIndices};
}

}  // namespace sluice
