// A pure op that repeats an earlier one in its span becomes a copy. That is safe even if the op may
// fail, since the earlier one would fail first.
#include <algorithm>
#include <string>
#include <unordered_map>

#include "passes/passes.h"
#include "passes/rewriter.h"
#include "tensor/body.h"

namespace sluice::passes {
namespace {

// Bytes that are equal only for ops that compute the same.
class CallKey {
 public:
  explicit CallKey(const Op& op) {
    add(op.span);
    add(static_cast<const void*>(op.kernel.get()));
    add(op.in.size());
    for (const Value* value : op.in) add_operand(*value);
    for (const auto& [name, attribute] : op.checked.all()) {
      add_all(name);
      add_all(attribute.ints);
      add_all(attribute.floats);
      add(attribute.strings.size());
      for (const std::string& text : attribute.strings) add_all(text);
      add(attribute.dtype.value_or(DType::kBool));
    }
  }

  std::string bytes;

 private:
  template <class T>
  void add(T item) {
    bytes.append(reinterpret_cast<const char*>(&item), sizeof(T));
  }

  template <class Items>
  void add_all(const Items& items) {
    add(std::distance(items.begin(), items.end()));
    for (const auto& item : items) add(item);
  }

  void add_operand(const Value& value) {
    constexpr size_t kMostComparedBytes = 64;
    add(value.is_literal());
    if (!value.is_literal()) return add(static_cast<const void*>(&value));
    const Tensor& tensor = value.constant;
    add(tensor.dtype());
    add_all(tensor.shape());
    if (tensor.dtype() == DType::kString || byte_count(tensor) > kMostComparedBytes) {
      return add(static_cast<const void*>(elements(tensor)));
    }
    add_all(std::span(elements(tensor), byte_count(tensor)));
  }
};

}  // namespace

void share_common_subexpressions(ir::Block& block, const Registry& kernels) {
  std::unordered_map<std::string, const Op*> earlier;
  rewrite(block, kernels, [&](Rewriter& rewriter, Op& op) {
    // Skip lists: two that were merged would have to be copied again in order to grow.
    const auto is_tensor = [](const Value* value) { return value->type.is_tensor(); };
    if (!is_pure(op) || is_copy(op) || !std::ranges::all_of(op.out, is_tensor)) return;
    const auto [first, added] = earlier.try_emplace(CallKey(op).bytes, &op);
    // A kernel may take the types of its results from their variables.
    if (!added && std::ranges::equal(op.out, first->second->out, {}, &Value::type, &Value::type)) {
      rewriter.replace_by(first->second->out);
    }
  });
}

}  // namespace sluice::passes
