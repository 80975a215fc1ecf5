// Convolutions are fastest with the channels last. Images that must share a layout, such as the
// operands of a residual addition, form a group. A group takes that layout if its convolutions gain
// more than the transpositions at its edges cost.
#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "passes/channels_last.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace sluice::passes {
namespace {

using Form = ChannelsLastForm;

// Whether its elements are in the same order in both layouts.
bool is_same_either_way(const Value& image) {
  const Shape& shape = image.type.shape();
  const auto size = [&](int back) { return back <= shape.rank() ? shape[shape.rank() - back] : 1; };
  return size(3) == 1 || (size(2) == 1 && size(1) == 1);
}

class LayoutGroups {
 public:
  struct Member {
    Form form;
    std::array<size_t, 2> sides;
  };

  explicit LayoutGroups(const ir::Ops& ops) {
    uint32_t span = 0;
    for (const Op& op : ops) {
      if (std::exchange(span, op.span) != op.span) end_span();
      if (std::optional<Form> form = channels_last_form(op)) add(op, std::move(*form));
    }
    end_span();
  }

  const Member* member(const Op& op) const {
    const auto found = members_.find(&op);
    return found == members_.end() ? nullptr : &found->second;
  }

  Form::Choice choice(const Member& member) {
    return {gains_[find(member.sides[0])] > 0, gains_[find(member.sides[1])] > 0};
  }

 private:
  struct Image {
    size_t group;
    bool is_made_here;
    int readers = 0;
  };

  size_t find(size_t group) {
    while (parents_[group] != group) group = parents_[group] = parents_[parents_[group]];
    return group;
  }

  void add(const Op& op, Form form) {
    Member& member = members_[&op] = {std::move(form), {gains_.size(), gains_.size() + 1}};
    for (const size_t side : member.sides) {
      parents_.push_back(side);
      gains_.push_back(0);
    }
    std::array<bool, 2> matters{};
    const auto meet = [&](const Value* value, int side, bool is_result) {
      if (side == Form::kNoSide || value->is_literal()) return;
      matters[side] |= !is_same_either_way(*value);
      Image& image = images_.try_emplace(value, Image{member.sides[side], is_result}).first->second;
      image.readers += is_result ? 0 : 1;
      const size_t kept = find(image.group), gone = find(member.sides[side]);
      if (kept != gone) gains_[parents_[gone] = kept] += gains_[gone];
    };
    for (size_t i = 0; i < op.in.size(); ++i) meet(op.in[i], member.form.in[i], false);
    for (size_t i = 0; i < op.out.size(); ++i) meet(op.out[i], member.form.out[i], true);
    for (const int side : {0, 1}) {
      if (matters[side]) gains_[find(member.sides[side])] += member.form.gain;
    }
  }

  void end_span() {
    for (const auto& [value, image] : std::exchange(images_, {})) {
      const bool is_at_edge = !image.is_made_here || value->pinned || value->uses > image.readers;
      if (is_at_edge && !is_same_either_way(*value)) gains_[find(image.group)] -= kTransposeCost;
    }
  }

  std::unordered_map<const Op*, Member> members_;
  std::unordered_map<const Value*, Image> images_;  // Of the current span.
  std::vector<size_t> parents_;
  std::vector<int> gains_;
};

class Relaying {
 public:
  explicit Relaying(Rewriter& rewriter) : rewriter_(rewriter), groups_(rewriter.ops()) {}

  void visit(Op& op) {
    if (std::exchange(span_, op.span) != op.span) twins_ = {};
    const LayoutGroups::Member* member = groups_.member(op);
    if (member == nullptr) return;
    const Form::Choice last = groups_.choice(*member);
    if (last[0] || last[1]) relay(op, member->form, last);
  }

 private:
  // Adds an op that changes a layout, either to the list or to a call's unfused ops.
  using Emit = FunctionRef<Value*(Op)>;

  static std::vector<int64_t> missing_axes(int rank) {
    std::vector<int64_t> axes(4 - rank);
    std::iota(axes.begin(), axes.end(), 0);
    return axes;
  }

  Value* to_last(Value* image, Emit emit) {
    if (const int rank = image->type.shape().rank(); rank < 4) {
      image = emit(rewriter_.call("unsqueeze", {image}, {{"axes", missing_axes(rank)}}));
    }
    return emit(rewriter_.call("transpose", {image}, {{"perm", Shape{0, 2, 3, 1}}}));
  }

  Value* to_first(Value* image, int rank, Emit emit) {
    image = emit(rewriter_.call("transpose", {image}, {{"perm", Shape{0, 3, 1, 2}}}));
    if (rank == 4) return image;
    return emit(rewriter_.call("squeeze", {image}, {{"axes", missing_axes(rank)}}));
  }

  // The original op, with transposes so that it takes and gives the layouts of `twin`.
  std::shared_ptr<const ir::Unfused> as_written(const Op& op, const Op& twin,
                                                FunctionRef<bool(int)> moves, const Form& form) {
    auto unfused = std::make_shared<ir::Unfused>();
    const auto add = [&](Op part) { return unfused->ops.emplace_back(std::move(part)).out[0]; };
    Op written = op;
    for (size_t i = 0; i < op.in.size(); ++i) {
      Value* given = unfused->arguments.emplace_back(twin.in[i]);
      written.in[i] =
          moves(form.in[i]) ? to_first(given, op.in[i]->type.shape().rank(), add) : given;
    }
    add(std::move(written));
    for (size_t i = 0; i < op.out.size(); ++i) {
      unfused->results.push_back(moves(form.out[i]) ? to_last(op.out[i], add) : op.out[i]);
    }
    return unfused;
  }

  // Transposes the results back at once. Dead-code removal drops those that only members read.
  void relay(Op& op, const Form& form, Form::Choice last) {
    const auto moves = [&](int side) { return side != Form::kNoSide && last[side]; };
    const auto insert = [&](Op part) { return rewriter_.insert(std::move(part)).out[0]; };
    std::vector<Value*> in = op.in;
    for (size_t i = 0; i < in.size(); ++i) {
      if (!moves(form.in[i])) continue;
      Value*& twin = twins_[in[i]];
      if (twin == nullptr) twin = to_last(in[i], insert);
      in[i] = twin;
    }
    Op made = rewriter_.call(op.kernel, std::move(in), attributes_for(op, last));
    made.parts = parts_of(op);
    // The new op's error messages would show the axes in the wrong order.
    if (may_fail(op) || op.unfused) made.unfused = as_written(op, made, moves, form);
    std::vector<Value*> results = rewriter_.insert(std::move(made)).out;
    for (size_t i = 0; i < results.size(); ++i) {
      if (!moves(form.out[i])) continue;
      twins_[op.out[i]] = results[i];
      Value* first = to_first(results[i], op.out[i]->type.shape().rank(), insert);
      twins_[first] = std::exchange(results[i], first);
    }
    rewriter_.replace_by(results);
  }

  Rewriter& rewriter_;
  LayoutGroups groups_;
  uint32_t span_ = 0;
  std::unordered_map<const Value*, Value*> twins_;  // The same images, with the channels last.
};

}  // namespace

void choose_layouts(ir::Block& block, const Registry& kernels) {
  ir::for_each_list(block.ops, [&](ir::Ops& ops) {
    if (std::ranges::none_of(ops, [](const Op& op) { return op.checked.has("layout"); })) return;
    Rewriter rewriter(block, kernels, ops);
    Relaying relaying(rewriter);
    rewriter.visit([&](Op& op) { relaying.visit(op); });
  });
}

}  // namespace sluice::passes
