// Fuses a convolution with what follows it: a residual addition, an activation, and 2 x 2 max
// pooling. A pooled convolution never stores its whole result, so in training either the backward
// ops that read that result are fused too, or the pool is not fused.
#include <algorithm>
#include <optional>
#include <unordered_map>

#include "kernels/nn/fused.h"
#include "kernels/nn/window.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice::passes {
namespace {

// Excludes narrow floats, which must be rounded after each op.
bool is_open_convolution(const Op* op) {
  return is_convolution(op) && op->checked.text("activation") == "none" &&
         is_wide_float(op->out[0]->type.dtype());
}

void fuse_addition(Rewriter& rewriter, Op& add) {
  for (const int side : {1, 0}) {
    Op* conv = rewriter.absorbable(add.in[side]);
    Value* addend = add.in[1 - side];
    if (!calls(conv, "conv") || !is_open_convolution(conv)) continue;
    // A size of 1 beside an unknown size probably means broadcasting.
    const auto is_alike = [](int64_t own, int64_t other) {
      return own == other || (std::min(own, other) < 0 && std::max(own, other) > 1);
    };
    if (!std::ranges::equal(add.in[side]->type.shape(), addend->type.shape(), is_alike)) continue;
    std::vector<Value*> in = conv->in;
    in.push_back(addend);
    rewriter.fuse(std::array{conv, &add},
                  rewriter.call(dense::conv_add_kernel(), std::move(in), conv->attributes),
                  add.out);
    return;
  }
}

void fuse_activation(Rewriter& rewriter, Op& activation) {
  const Value* x = activation.in[0];
  Op* conv = rewriter.maker_of(x);
  if (!is_open_convolution(conv) || x != conv->out[0] || x->uses > 1 || x->pinned ||
      !rewriter.can_sink(*conv)) {
    return;
  }
  const bool is_pooled = conv->out.size() > 1;
  if (is_pooled && (activation.text != "relu" || conv->out[1]->uses > 0 || conv->out[1]->pinned)) {
    return;
  }
  Attributes attributes = conv->attributes;
  attributes["activation"] = activation.text;
  rewriter.fuse(std::array{conv, &activation},
                rewriter.call(conv->kernel, conv->in, std::move(attributes)), activation.out);
}

// The convolution whose result the op pools, if the two have a fused form.
Op* pooled_convolution(const Op* pool) {
  if (!calls(pool, "max_pool") || !dense::pools_squares(pool->checked)) return nullptr;
  const Value* y = pool->in[0];
  Op* conv = y->maker;
  if (!calls(conv, "conv") || y->pinned || !can_sink(*conv, *pool) ||
      !is_wide_float(y->type.dtype()) || conv->checked.text("activation") == "hard_swish" ||
      gives_channels_last(*conv) != (pool->checked.text("layout") == "NHWC")) {
    return nullptr;
  }
  // Such a pool is sure to fail.
  const Shape& shape = y->type.shape();
  const int height = gives_channels_last(*conv) ? 1 : 2;
  return shape[height] == 1 || shape[height + 1] == 1 ? nullptr : conv;
}

bool same_attribute(const Attributes::value_type& a, const Attributes::value_type& b) {
  return a.first == b.first && a.second.ints == b.second.ints &&
         a.second.strings == b.second.strings;
}

bool same_window(const Op& a, const Op& b) {
  const auto window_of = [](const Op& op) {
    Attributes attributes = op.checked.all();
    attributes.erase("activation");
    attributes.erase("of");
    return attributes;
  };
  return std::ranges::equal(window_of(a), window_of(b), same_attribute);
}

bool same_value(const Value* a, const Value* b) {
  return a == b || (a->is_literal() && b->is_literal() && a->constant == b->constant);
}

class Pooling {
 public:
  explicit Pooling(Rewriter& rewriter) : rewriter_(rewriter) {
    for (Op& op : rewriter.ops()) {
      if (calls(&op, "conv_grad")) find_backward(op);
    }
  }

  void visit(Op& op) {
    if (const auto found = backward_.find(&op); found != backward_.end()) {
      Backward& backward = found->second;
      if (backward.fused) rewriter_.fuse(backward.members, std::move(*backward.fused), op.out);
      return;
    }
    Op* conv = pooled_convolution(&op);
    const auto trained = trained_.find(&op);
    if (conv == nullptr || (trained == trained_.end() && op.in[0]->uses > 1)) return;
    Op fused = rewriter_.call("conv_max_pool", conv->in, conv->attributes);
    if (trained != trained_.end()) trained->second->fused = backward_call(*trained->second, fused);
    rewriter_.fuse(std::array{conv, &op}, std::move(fused), op.out);
  }

 private:
  struct Backward {
    std::vector<Op*> members;  // max_pool_grad, perhaps relu_grad, and conv_grad.
    std::optional<Op> fused;   // Made with the forward one.
  };

  void find_backward(Op& conv_grad) {
    const auto step_before = [&](const Op& op, std::string_view kernel) {
      const Value* grad = op.in[0];
      return calls(grad->maker, kernel) && grad->uses == 1 && !grad->pinned ? grad->maker : nullptr;
    };
    Op* relu_grad = step_before(conv_grad, "relu_grad");
    Op* pool_grad = step_before(relu_grad != nullptr ? *relu_grad : conv_grad, "max_pool_grad");
    if (pool_grad == nullptr || conv_grad.in.size() != 3) return;
    const Value* y = pool_grad->in[1];
    const Op* pool = pool_grad->in[2]->maker;
    const Op* conv = pooled_convolution(pool);
    if (conv == nullptr || trained_.contains(pool) || conv->span != conv_grad.span ||
        pool->in[0] != y)
      return;
    const bool has_relu = conv->checked.text("activation") == "relu";
    std::vector<Op*> members{pool_grad, &conv_grad};
    if (relu_grad != nullptr) members.insert(members.begin() + 1, relu_grad);
    if (has_relu != (relu_grad != nullptr) || (has_relu && relu_grad->in[1] != y) ||
        y->uses != std::ssize(members) || !same_window(*pool, *pool_grad) ||
        !same_window(*conv, conv_grad) || !same_value(conv->in[0], conv_grad.in[1]) ||
        !same_value(conv->in[1], conv_grad.in[2])) {
      return;
    }
    for (size_t i = 1; i < members.size(); ++i) {
      if (!are_adjacent(*members[i - 1], *members[i])) return;
    }
    trained_[pool] = &(backward_[&conv_grad] = {std::move(members)});
  }

  // If the forward ops succeeded, only the first member can fail, and for the same reason as the
  // fused kernel: a gradient of the wrong shape.
  Op backward_call(const Backward& backward, const Op& forward) {
    const Op& conv_grad = *backward.members.back();
    Attributes attributes = forward.attributes;
    attributes["of"] = conv_grad.attributes.at("of");
    return rewriter_.call(
        "conv_max_pool_grad",
        {backward.members[0]->in[0], conv_grad.in[1], conv_grad.in[2], forward.out[1]}, attributes);
  }

  Rewriter& rewriter_;
  std::unordered_map<const Op*, Backward> backward_;  // By conv_grad.
  std::unordered_map<const Op*, Backward*> trained_;  // By max_pool.
};

}  // namespace

void fuse_convolutions(ir::Block& block, const Registry& kernels) {
  bool has_any = false;
  ir::walk(block.ops, [&](const Op& op) { has_any = has_any || is_convolution(&op); });
  if (!has_any) return;
  const auto fuse_followers = [](Rewriter& rewriter, Op& op) {
    if (calls(&op, "add")) fuse_addition(rewriter, op);
    if (calls(&op, "relu") || calls(&op, "hard_swish")) fuse_activation(rewriter, op);
  };
  rewrite(block, kernels, fuse_followers);
  ir::for_each_list(block.ops, [&](ir::Ops& ops) {
    Rewriter rewriter(block, kernels, ops);
    Pooling pooling(rewriter);
    rewriter.visit([&](Op& op) { pooling.visit(op); });
  });
  // A ReLU may follow the pool.
  rewrite(block, kernels, fuse_followers);
}

}  // namespace sluice::passes
