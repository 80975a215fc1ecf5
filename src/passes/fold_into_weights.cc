// Folds an inference batch norm, or other per-channel arithmetic, into the weights and bias of the
// preceding layer. Ordinary ops compute the new weights, and constant folding or hoisting then runs
// them once. So only operands that are constant or loop-invariant are folded.
#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "passes/invariants.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice::passes {
namespace {

class WeightFolding {
 public:
  explicit WeightFolding(const ir::Block& block) : invariants_(block) {}

  void visit(Rewriter& rewriter, Op& op) {
    rewriter_ = &rewriter;
    if (calls(&op, "batch_normalization")) return take_norm(op);
    const bool commutes = calls(&op, "add") || calls(&op, "mul");
    if (!commutes && !calls(&op, "sub") && !calls(&op, "div")) return;
    if (!take_arithmetic(op, 0) && commutes) take_arithmetic(op, 1);
  }

 private:
  struct Scaled {
    Value* weights;
    Value* factors;
  };

  // Sets `layer_` to the op that makes `y`, and returns whether later ops can be folded into it.
  bool find_layer(const Value* y) {
    layer_ = rewriter_->absorbable(y);
    const bool is_linear = calls(layer_, "linear") && y->type.shape().rank() == 2;
    if (!is_linear && !calls(layer_, "conv") && !calls(layer_, "conv_transpose")) return false;
    axis_ = !is_linear && gives_channels_last(*layer_) ? 3 : 1;
    channels_ = y->type.shape()[axis_];
    const auto is_known = [](const Value* value) { return has_known_sizes(*value); };
    return layer_->checked.text("activation") == "none" && layer_->unfused == nullptr &&
           is_wide_float(y->type.dtype()) && channels_ > 0 &&
           std::all_of(layer_->in.begin() + 1, layer_->in.end(), is_known) &&
           (layer_->in.size() == 2 || layer_->in[2]->type.shape() == Shape{channels_});
  }

  bool is_fixed(const Value* value) const {
    const auto emitted = fixed_.find(value);
    return emitted != fixed_.end() ? emitted->second
                                   : invariants_.is_fixed(value, rewriter_->current());
  }

  bool are_fixed(std::span<Value* const> values) const {
    return std::ranges::all_of(values, [&](const Value* value) { return is_fixed(value); });
  }

  Value* emit(std::string_view kernel, std::vector<Value*> in) {
    const bool fixed = are_fixed(in);
    Value* result = rewriter_->emit(kernel, std::move(in));
    fixed_[result] = fixed;
    return result;
  }

  Value* resized(std::string_view kernel, Value* x, const Shape& shape) {
    if (x->type.shape() == shape) return x;
    std::vector<Value*> in{x};
    for (const int64_t size : shape) in.push_back(rewriter_->constant(size));
    return emit(kernel, std::move(in));
  }

  Value* bias() const { return layer_->in.size() > 2 ? layer_->in[2] : nullptr; }

  Value* scaled_weights(Value* factors) {
    Value* weights = layer_->in[1];
    // Rescale the original weights, so that they are rounded and copied only once.
    if (const auto earlier = scaled_.find(weights); earlier != scaled_.end()) {
      weights = earlier->second.weights;
      factors = emit("mul", {earlier->second.factors, factors});
    }
    const Shape& shape = weights->type.shape();
    Value* spread = nullptr;
    if (layer_->text == "conv_transpose") {
      // Its weights are [inputs, outputs / groups, height, width].
      const int64_t groups = layer_->checked.integer("group");
      spread = resized("reshape", factors, {groups, 1, shape[1]});
      spread = resized("expand", spread, {groups, shape[0] / groups, shape[1]});
      spread = resized("reshape", spread, {shape[0], shape[1], 1, 1});
    } else {
      spread = resized("reshape", factors,
                       shape.rank() == 2 ? Shape{channels_, 1} : Shape{channels_, 1, 1, 1});
    }
    Value* result = emit("mul", {weights, spread});
    scaled_[result] = {weights, factors};
    return result;
  }

  // The folded op cannot fail, since its sizes are known to match.
  void finish(Value* weights, Value* new_bias) {
    std::vector<Value*> in{layer_->in[0], weights};
    if (new_bias != nullptr) in.push_back(new_bias);
    Op& op = rewriter_->current();
    Op folded = rewriter_->call(layer_->text, std::move(in), layer_->attributes);
    rewriter_->fuse(std::array{layer_, &op}, std::move(folded), op.out).unfused = nullptr;
  }

  static bool divides_by_zero(const Value& variance, double epsilon) {
    if (!variance.constant.has_value()) return false;
    const Tensor wide = convert_exactly(variance.constant, DType::kFloat64);
    return std::ranges::count(wide.values<double>(), -epsilon) > 0;
  }

  void take_norm(Op& norm) {
    if (norm.checked.flag("training_mode") || !find_layer(norm.in[0])) return;
    const int rank = norm.in[0]->type.shape().rank();
    const std::span terms = std::span(norm.in).subspan(1);
    const auto fits = [&](const Value* term) { return term->type.shape() == Shape{channels_}; };
    if ((norm.checked.text("layout") == "NHWC" ? rank - 1 : 1) != axis_ ||
        !std::ranges::all_of(terms, fits) || !are_fixed(terms) ||
        !are_fixed(std::span(layer_->in).subspan(1))) {
      return;
    }
    Value *scale = terms[0], *shift = terms[1], *mean = terms[2], *variance = terms[3];
    if (divides_by_zero(*variance, norm.checked.real("epsilon"))) return;
    Value* epsilon =
        rewriter_->constant(convert_exactly(norm.checked.real("epsilon"), scale->type.dtype()));
    Value* factors = emit("div", {scale, emit("sqrt", {emit("add", {variance, epsilon})})});
    Value* centred = bias() != nullptr ? emit("sub", {bias(), mean}) : emit("neg", {mean});
    Value* new_bias = emit("add", {emit("mul", {centred, factors}), shift});
    finish(scaled_weights(factors), new_bias);
  }

  bool varies_by_channel_alone(const Value& value) const {
    const Shape& shape = value.type.shape();
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const bool is_channel = axis + 4 - shape.rank() == axis_ && shape[axis] == channels_;
      if (shape[axis] != 1 && !is_channel) return false;
    }
    return shape.rank() <= 4;
  }

  // Scaling the weights by an infinity would give NaN where the program gives an infinity.
  static bool is_safe_factor(const Value& value, bool divides) {
    if (!value.constant.has_value()) return false;
    const Tensor wide = convert_exactly(value.constant, DType::kFloat64);
    return std::ranges::all_of(wide.values<double>(), [&](double factor) {
      return std::isfinite(static_cast<float>(divides ? 1 / factor : factor));
    });
  }

  bool take_arithmetic(Op& op, int y) {
    Value* other = op.in[1 - y];
    if (!find_layer(op.in[y]) || layer_->text == "linear" || !varies_by_channel_alone(*other)) {
      return false;
    }
    const bool scales = op.text == "mul" || op.text == "div";
    if (scales && (!is_safe_factor(*other, op.text == "div") ||
                   !are_fixed(std::span(layer_->in).subspan(1)))) {
      return false;
    }
    Value* terms = resized("reshape", other, {other->type.shape().count()});
    terms = resized("expand", terms, {channels_});
    if (op.text == "div") terms = emit("reciprocal", {terms});
    if (op.text == "sub") terms = emit("neg", {terms});
    if (scales) {
      Value* new_bias = bias() != nullptr ? emit("mul", {bias(), terms}) : nullptr;
      finish(scaled_weights(terms), new_bias);
    } else {
      finish(layer_->in[1], bias() != nullptr ? emit("add", {bias(), terms}) : terms);
    }
    return true;
  }

  const Invariants invariants_;
  // For values that this pass has emitted, which `invariants_` does not know.
  std::unordered_map<const Value*, bool> fixed_;
  std::unordered_map<const Value*, Scaled> scaled_;

  Rewriter* rewriter_ = nullptr;
  Op* layer_ = nullptr;
  int axis_ = 1;
  int64_t channels_ = 0;
};

}  // namespace

void fold_into_weights(ir::Block& block, const Registry& kernels) {
  WeightFolding folding(block);
  rewrite(block, kernels, [&](Rewriter& rewriter, Op& op) { folding.visit(rewriter, op); });
}

}  // namespace sluice::passes
