#include "passes/attention_pattern.h"

#include <algorithm>

#include "tensor/body.h"

namespace sluice::passes {
namespace {

bool is_last_axis(int64_t axis, const Value* value) {
  return axis == -1 || axis == value->type.shape().rank() - 1;
}

bool is_same_operand(const Value* a, const Value* b) {
  if (a == b) return true;
  const auto is_number = [](const Value* value) {
    return value->constant.has_value() && value->type == Type(DType::kFloat32);
  };
  if (is_number(a) && is_number(b)) return a->constant.item<float>() == b->constant.item<float>();
  return a->constant.has_value() && b->constant.has_value() && a->type == b->type &&
         elements(a->constant) == elements(b->constant);
}

class AttentionSearch {
 public:
  AttentionSearch(Op& scores, const Readers& readers) : readers_(readers), span_(scores.span) {
    found_.forward = {&scores};
  }

  std::optional<AttentionOps> run() {
    if (!follow_forward()) return std::nullopt;
    if (!found_.clears_nan) follow_backward();
    return is_closed() ? std::optional(found_) : std::nullopt;
  }

 private:
  Op* reader(const Value* value, FunctionRef<bool(Op&)> is_wanted) const {
    const auto entry = readers_.find(value);
    if (entry == readers_.end()) return nullptr;
    const auto found = std::ranges::find_if(
        entry->second, [&](Op* op) { return op->span == span_ && is_pure(*op) && is_wanted(*op); });
    return found == entry->second.end() ? nullptr : *found;
  }

  Value* latest() const { return found_.forward.back()->out[0]; }

  // `other` tests the operand that is not the scores; for where(), that is the other alternative.
  AttentionOps::Edit follow_edit(std::string_view kernel, std::initializer_list<int> places,
                                 FunctionRef<bool(const Value&)> other) {
    const Value* scores = latest();
    for (const int place : places) {
      Op* op = reader(scores, [&](const Op& candidate) {
        if (candidate.text != kernel || candidate.in[place] != scores) return false;
        const int rest = kernel == "where" ? 3 - place : 1 - place;
        return std::ranges::count(candidate.in, scores) == 1 && other(*candidate.in[rest]) &&
               candidate.out[0]->type.shape().rank() == scores->type.shape().rank();
      });
      if (op != nullptr) return {found_.forward.emplace_back(op), place};
    }
    return {};
  }

  // PyTorch's exporters write this after the softmax.
  void follow_nan_guard() {
    const Value* probabilities = latest();
    Op* test = reader(probabilities, [](const Op& op) { return op.text == "is_nan"; });
    Op* choice = test == nullptr ? nullptr : reader(probabilities, [&](const Op& op) {
      if (op.text != "where" || op.in[0] != test->out[0] || op.in[2] != probabilities) return false;
      const Value& other = *op.in[1];
      return other.type.is_scalar() && other.constant.has_value() &&
             other.constant.item<float>() == 0;
    });
    if (choice == nullptr) return;
    found_.forward.insert(found_.forward.end(), {test, choice});
    found_.clears_nan = true;
  }

  bool follow_forward() {
    const Op& scores = *found_.forward[0];
    const int rank = latest()->type.shape().rank();
    const auto is_stack = [&](const Value* value) { return value->type.shape().rank() == rank; };
    if (rank < 3 || latest()->type.dtype() != DType::kFloat32 ||
        !std::ranges::all_of(scores.in, is_stack)) {
      return false;
    }
    const auto is_scalar = [](const Value& value) { return value.type.is_scalar(); };
    found_.scale = follow_edit("mul", {0, 1}, is_scalar);
    if (found_.scale.op == nullptr) found_.scale = follow_edit("div", {0}, is_scalar);
    found_.add =
        follow_edit("add", {0, 1}, [](const Value& value) { return !value.type.is_scalar(); });
    found_.fill = follow_edit("where", {1, 2}, [](const Value& value) {
      return value.type.is_scalar() && value.constant.has_value();
    });
    Op* softmax = reader(latest(), [](const Op& op) {
      return op.text == "softmax" && is_last_axis(op.checked.integer("axis"), op.in[0]);
    });
    if (softmax == nullptr) return false;
    found_.forward.push_back(softmax);
    follow_nan_guard();
    const Value* probabilities = latest();
    Op* product = reader(probabilities, [&](const Op& op) {
      return op.text == "matmul" && op.in[0] == probabilities && is_stack(op.in[1]);
    });
    return product != nullptr && found_.forward.emplace_back(product) != nullptr;
  }

  // Finds the matmul_grad of `product` among the readers of `value`. If `grad` is not null, it must
  // be the incoming gradient.
  Op* follow_product_gradient(const Value* value, const Op& product, const Value* grad, bool of_b) {
    Op* op = reader(value, [&](const Op& candidate) {
      return candidate.text == "matmul_grad" && candidate.checked.flag("of_b") == of_b &&
             (grad == nullptr || candidate.in[0] == grad) &&
             is_same_operand(candidate.in[1], product.in[0]) &&
             is_same_operand(candidate.in[2], product.in[1]);
    });
    if (op != nullptr) found_.backward.push_back(op);
    return op;
  }

  bool is_scores(const Value* value) const {
    return std::any_of(found_.forward.begin(), found_.forward.end() - 1,
                       [&](const Op* op) { return op->out[0] == value; });
  }

  // The value after the next op of the backward pass, or null if `is_next` finds none.
  Value* follow(const Value* value, FunctionRef<bool(Op&)> is_next) {
    Op* op = value == nullptr ? nullptr : reader(value, is_next);
    return op == nullptr ? nullptr : found_.backward.emplace_back(op)->out[0];
  }

  Value* follow_sum(Value* value) {
    Value* sum =
        follow(value, [&](const Op& op) { return op.text == "sum_like" && is_scores(op.in[1]); });
    return sum != nullptr ? sum : value;
  }

  Value* follow_edit_gradients(Value* slopes) {
    slopes = follow_sum(slopes);
    if (const AttentionOps::Edit fill = found_.fill; fill.op != nullptr) {
      slopes = follow_sum(follow(slopes, [&](const Op& op) {
        if (op.text != "where" || op.in[fill.scores] != slopes) return false;
        const Value& other = *op.in[3 - fill.scores];
        return is_same_operand(op.in[0], fill.op->in[0]) && other.type.is_scalar() &&
               other.constant.has_value() && other.constant.item<float>() == 0;
      }));
    }
    slopes = follow_sum(slopes);
    if (const AttentionOps::Edit scale = found_.scale; scale.op != nullptr) {
      slopes = follow_sum(follow(slopes, [&](const Op& op) {
        return op.text == scale.op->text && op.in[0] == slopes &&
               is_same_operand(op.in[1], scale.op->in[1 - scale.scores]);
      }));
    }
    return slopes;
  }

  void follow_backward() {
    const Op &scores = *found_.forward.front(), &product = *found_.forward.back();
    const Value* probabilities = product.in[0];
    const Op* first = follow_product_gradient(probabilities, product, nullptr, false);
    if (first != nullptr) found_.grad = first->in[0];
    found_.gradients[2] = follow_product_gradient(probabilities, product, found_.grad, true);
    if (found_.gradients[2] != nullptr) found_.grad = found_.gradients[2]->in[0];
    if (first == nullptr) return;
    std::optional<std::array<Op*, 4>> softmax;
    reader(probabilities, [&](Op& op) {
      softmax = find_softmax_gradient(op);
      if (softmax && (*softmax)[0]->in != std::vector{first->out[0], product.in[0]})
        softmax.reset();
      return softmax.has_value();
    });
    if (!softmax) return;
    found_.backward.insert(found_.backward.end(), softmax->begin(), softmax->end());
    const Value* slopes = follow_edit_gradients(softmax->back()->out[0]);
    if (slopes == nullptr) return;
    for (const int i : {0, 1})
      found_.gradients[i] = follow_product_gradient(slopes, scores, slopes, i == 1);
  }

  // Whether the ops are self-contained: intermediate values are read only by members (in the
  // forward pass, only by the next one), and no outside operand is such a value.
  bool is_closed() const {
    std::vector<Op*> members = found_.forward;
    members.insert(members.end(), found_.backward.begin(), found_.backward.end());
    const auto reads_of = [](const Value* value, const std::vector<Op*>& ops) {
      int64_t reads = 0;
      for (const Op* op : ops) reads += std::ranges::count(op->in, value);
      return reads;
    };
    return std::ranges::all_of(members, [&](const Op* op) {
      if (op == found_.forward.back() || std::ranges::count(found_.gradients, op) > 0) return true;
      const Value* value = op->out[0];
      const int readers = found_.clears_nan && op->text == "softmax" ? 2 : 1;
      if (is_scores(value) && reads_of(value, found_.forward) != readers) return false;
      return !value->pinned && value != found_.grad && value->uses > 0 &&
             value->uses == reads_of(value, members);
    });
  }

  const Readers& readers_;
  const uint32_t span_;
  AttentionOps found_;
};

}  // namespace

std::optional<AttentionOps> find_attention(Op& scores, const Readers& readers) {
  return calls(&scores, "matmul") ? AttentionSearch(scores, readers).run() : std::nullopt;
}

std::optional<std::array<Op*, 4>> find_softmax_gradient(Op& last) {
  const auto maker = [&](const Op* op, int operand, std::string_view kernel) -> Op* {
    if (op == nullptr) return nullptr;
    const Value* value = op->in[operand];
    const bool is_private = value->uses == 1 && !value->pinned;
    return is_private && calls(value->maker, kernel) && value->maker->span == last.span
               ? value->maker
               : nullptr;
  };
  if (!calls(&last, "mul") || last.out[0]->type.dtype() != DType::kFloat32) return std::nullopt;
  Op* centred = maker(&last, 1, "sub");
  Op* sum = maker(centred, 1, "reduce_sum");
  Op* terms = maker(sum, 0, "mul");
  if (terms == nullptr || terms->in != std::vector{centred->in[0], last.in[0]}) return std::nullopt;
  if (sum->in.size() != 1 || !sum->checked.has("axes") || !sum->checked.flag("keepdims"))
    return std::nullopt;
  const std::span<const int64_t> axes = sum->checked.integers("axes");
  if (axes.size() != 1 || !is_last_axis(axes[0], sum->in[0])) return std::nullopt;
  return std::array{terms, sum, centred, &last};
}

}  // namespace sluice::passes
