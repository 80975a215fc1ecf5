#include "builder/autodiff/tape.h"

namespace sluice::building {
namespace {

bool reads_only_sizes(const Op& op, size_t arg) {
  if (op.kind != Kind::kKernel) return false;
  if (arg == 0) return op.text == "size" || op.text == "shape";
  return arg == 1 &&
         (op.text == "sum_like" || op.text == "expand_like" || op.text == "reshape_like" ||
          op.text == "slice_grad" || op.text == "resize_grad");
}

}  // namespace

Variable* Tape::make_variable(Type type, std::string hint) {
  return draft_.make_variable_in(draft_.path.body_at(root_.position), std::move(type),
                                 std::move(hint));
}

Op Tape::call(std::string_view kernel, std::vector<ir::Value*> in, const Attributes& attributes,
              Variable* out) {
  Op op{.kind = Kind::kKernel,
        .origin = draft_.place(origin_),
        .text = std::string(kernel),
        .in = std::move(in),
        .attributes = attributes};
  const Type type = draft_.resolve(draft_.kernels->kernel(kernel), op, {}).results[0];
  op.out = {use(out != nullptr ? out : make_variable(type, "saved_" + op.text))};
  return op;
}

Op& Tape::insert(const Place& place, Op op) {
  op.speculative = true;
  if (place.list != root_.list) return *place.list->insert(place.next, std::move(op));
  return place.next == root_.op ? draft_.path.insert_before(root_, std::move(op))
                                : draft_.path.insert_after(root_, std::move(op));
}

Variable* Tape::new_list(const Type& item, const std::string& hint) {
  Variable* list = make_variable(Type::list(item), "tape_" + hint);
  insert(Place::before(*root_.list, root_.op),
         call("sequence_empty", {}, {{"dtype", item.dtype()}, {"shape", item.shape()}}, list));
  draft_.path.add_written(root_, list);
  return list;
}

// Pops from a copy, since the backward pass may run more than once. If not, the copy is a move.
Var Tape::take_last(Variable* list) {
  Path& path = draft_.path;
  Variable* rest =
      draft_.make_variable_in(path.body_at(backward_->position), list->type, "rest_" + list->hint);
  path.insert_before(*backward_, copy_op(use(rest), use(list), draft_.place(origin_))).speculative =
      true;
  Var item = draft_.apply_one("sequence_at", {draft_.wrap(rest), -1}, {}, origin_);
  Ops& ops = *draft_.body().ops;
  const auto first = std::prev(ops.end());
  draft_.store(rest, draft_.apply_one("sequence_erase", {draft_.wrap(rest)}, {}, origin_), origin_);
  // Among the other ops, these would keep the optimizer from fusing them.
  if (first != ops.begin()) ops.splice(ops.begin(), ops, first, ops.end());
  return item;
}

Var Tape::value_at(const Place& place, Variable* variable) {
  if (place.list == root_.list) {
    Variable* copy = make_variable(variable->type, "saved_" + variable->hint);
    insert(place, copy_op(use(copy), use(variable), draft_.place(origin_)));
    return draft_.wrap(copy);
  }
  if (!variable->type.is_tensor()) {
    draft_.refuse(origin_, "in a loop or branch, a kernel's gradient can read only tensors");
  }
  Variable* list = new_list(variable->type, variable->hint);
  Op& append = insert(place, call("sequence_insert", {use(list), use(variable)}, {}, list));
  Var item = take_last(list);
  appends_.emplace(variable_of(item), &append);
  return item;
}

Var Tape::value_at(const Place& place, Variable* variable, const Place& later) {
  Variable* copy = make_variable(variable->type, variable->hint);
  insert(place, copy_op(use(copy), use(variable), draft_.place(origin_)));
  return value_at(later, copy);
}

Var Tape::computed_at(const Place& place, std::string_view kernel, std::vector<ir::Value*> in,
                      const Attributes& attributes) {
  Op op = call(kernel, std::move(in), attributes);
  Variable* result = variable_of(op.out[0]);
  insert(place, std::move(op));
  return place.list == root_.list ? draft_.wrap(result) : value_at(place, result);
}

// A jump may skip the region's end, so append false at its start, and change that to true at
// `place`.
Var Tape::came_to(const Place& place, Ops& region) {
  Variable* list = new_list(DType::kBool, "went_on");
  const auto append = [&](const char* flag) {
    return call("sequence_insert", {use(list), draft_.path.literal(flag)}, {}, list);
  };
  insert(Place::start_of(region), append("false"));
  insert(place, call("sequence_erase", {use(list)}, {}, list));
  insert(place, append("true"));
  return take_last(list);
}

Var Tape::turns_of(Ops& list, Ops::iterator loop) {
  Variable* turns = make_variable(DType::kInt64, "turns");
  insert(Place::before(list, loop), constant_op(use(turns), int64_t{0}, loop->origin));
  insert(Place::start_of(loop->regions[0].ops),
         call("add", {use(turns), draft_.path.literal("1")}, {}, turns));
  if (&list == root_.list) draft_.path.add_written(root_, turns);
  return value_at(Place::after(list, loop), turns);
}

Var Tape::outer(Variable* variable) {
  Variable*& copy = outer_[variable];
  if (copy == nullptr) copy = variable_of(value_at(Place::before(*root_.list, root_.op), variable));
  return draft_.wrap(copy);
}

void Tape::finish() {
  if (backward_ == nullptr) return;
  for (const ir::Region& region : backward_->op->regions) {
    ir::walk(region.ops, [&](const Op& op) {
      for (size_t arg = 0; arg < op.in.size(); ++arg) {
        if (!reads_only_sizes(op, arg)) appends_.erase(variable_of(op.in[arg]));
      }
    });
  }
  for (const auto& [item, append] : appends_) append->text = "sequence_insert_like";
}

}  // namespace sluice::building
