#include <algorithm>
#include <unordered_map>

#include "passes/channels_last.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace sluice::passes {
namespace {

bool is_row_of(const Value& image, const Value& sequence) {
  const Shape& s = sequence.type.shape();
  return s.rank() == 3 && image.type.shape() == Shape{s[0], s[1], 1, s[2]};
}

// With unknown sizes, the shapes alone do not say which axis comes or goes.
bool names_row_axis(const Op& op) {
  if (op.text == "reshape_like") return false;
  const std::span<const int64_t> axes = op.checked.integers("axes");
  return axes.size() == 1 && (axes[0] == 2 || axes[0] == -2);
}

// Whether the value is the image result of a convolution or pool, perhaps through a lifted
// activation. A gradient of weights has four axes too, but does not count.
bool is_windowed_image(const Value* value) {
  const Op* op = value->maker;
  while (op != nullptr && is_pure(*op) && op->kernel->elementwise) {
    value = std::ranges::max(op->in, {}, [](const Value* in) { return in->type.shape().rank(); });
    op = value->maker;
  }
  return op != nullptr && op->checked.has("layout") && value == op->out[0] &&
         (!op->checked.has("of") || op->checked.integers("of")[0] == 0);
}

class Widening {
 public:
  explicit Widening(Rewriter& rewriter) : rewriter_(rewriter) {}

  void visit(Op& op) {
    if (std::exchange(span_, op.span) != op.span) images_ = {};
    if (!is_pure(op) || is_copy(op) || op.kernel->is_users || op.in.empty()) return;
    if (op.text == "squeeze" || op.text == "unsqueeze" || op.text == "reshape_like") {
      const auto is_known = [](const Value* value) { return has_known_sizes(*value); };
      if (std::ranges::all_of(op.in, is_known) || names_row_axis(op)) visit_reshaping(op);
      return;
    }
    if (std::ranges::none_of(op.in, [&](const Value* value) { return images_.contains(value); }))
      return;
    if (const std::optional<OneRowForm> form = one_row_form(op)) widen(op, *form);
  }

 private:
  // Counts the axis from the end, so that a broadcast operand gets it in the same place.
  Op reshaping(const char* kernel, Value* value) {
    return rewriter_.call(kernel, {value}, {{"axes", -2}});
  }

  Value* image_of(Value* sequence) {
    if (const auto found = images_.find(sequence); found != images_.end()) return found->second;
    return images_[sequence] = rewriter_.insert(reshaping("unsqueeze", sequence)).out[0];
  }

  Value* sequence_of(Value* image, const Value* replaced) {
    Value* sequence = rewriter_.insert(reshaping("squeeze", image)).out[0];
    images_[sequence] = images_[replaced] = image;
    return sequence;
  }

  // A reshape_like is replaced in any case, since it would keep its second operand alive.
  void visit_reshaping(const Op& op) {
    Value* x = op.in[0];
    if (is_row_of(*x, *op.out[0]) && is_windowed_image(x)) {
      rewriter_.replace_by(sequence_of(x, op.out[0]));
    } else if (is_row_of(*op.out[0], *x) && (images_.contains(x) || op.text == "reshape_like")) {
      rewriter_.replace_by(image_of(x));
    }
  }

  void widen(const Op& op, const OneRowForm& form) {
    std::vector<Value*> in = op.in;
    for (size_t i = 0; i < in.size(); ++i) {
      if (form.in[i]) in[i] = image_of(in[i]);
    }
    Op made = rewriter_.call(op.kernel, std::move(in), form.attributes);
    made.parts = parts_of(op);
    // The new op's error messages would show one axis too many.
    if (may_fail(op) || op.unfused) made.unfused = as_written(op, made, form);
    std::vector<Value*> results = rewriter_.insert(std::move(made)).out;
    for (size_t i = 0; i < results.size(); ++i) {
      if (form.out[i]) results[i] = sequence_of(results[i], op.out[i]);
    }
    rewriter_.replace_by(results);
  }

  std::shared_ptr<const ir::Unfused> as_written(const Op& op, const Op& twin,
                                                const OneRowForm& form) {
    auto unfused = std::make_shared<ir::Unfused>(ir::Unfused{twin.in, {}, op.out});
    const auto add = [&](Op part) { return unfused->ops.emplace_back(std::move(part)).out[0]; };
    Op written = op;
    for (size_t i = 0; i < op.in.size(); ++i) {
      if (form.in[i]) written.in[i] = add(reshaping("squeeze", twin.in[i]));
    }
    add(std::move(written));
    for (size_t i = 0; i < op.out.size(); ++i) {
      if (form.out[i]) unfused->results[i] = add(reshaping("unsqueeze", op.out[i]));
    }
    return unfused;
  }

  Rewriter& rewriter_;
  uint32_t span_ = 0;
  std::unordered_map<const Value*, Value*> images_;  // Of the current span's sequences.
};

}  // namespace

void widen_sequences(ir::Block& block, const Registry& kernels) {
  ir::for_each_list(block.ops, [&](ir::Ops& ops) {
    if (std::ranges::none_of(ops, [](const Op& op) { return op.checked.has("layout"); })) return;
    Rewriter rewriter(block, kernels, ops);
    Widening widening(rewriter);
    rewriter.visit([&](Op& op) { widening.visit(op); });
  });
}

}  // namespace sluice::passes
