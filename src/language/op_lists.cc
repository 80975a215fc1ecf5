#include "language/op_lists.h"

#include "program/excerpt.h"

namespace sluice::language {
namespace {

void for_each_region(proto::OpDesc& op, FunctionRef<void(OpDescs&)> visit) {
  if (op.has_scope()) visit(*op.mutable_scope()->mutable_ops());
  if (op.has_while_loop()) visit(*op.mutable_while_loop()->mutable_ops());
  if (op.has_for_loop()) visit(*op.mutable_for_loop()->mutable_ops());
  if (op.has_for_each()) visit(*op.mutable_for_each()->mutable_ops());
  if (op.has_if_else()) {
    visit(*op.mutable_if_else()->mutable_then_ops());
    visit(*op.mutable_if_else()->mutable_else_ops());
  }
  if (!op.has_select()) return;
  for (proto::SelectCase& one : *op.mutable_select()->mutable_cases()) visit(*one.mutable_ops());
}

std::vector<proto::OpDesc*> take_all(OpDescs& ops) {
  std::vector<proto::OpDesc*> taken(ops.size());
  ops.ExtractSubrange(0, ops.size(), taken.data());
  return taken;
}

}  // namespace

void for_each_op(OpDescs& ops, FunctionRef<void(proto::OpDesc&)> visit) {
  for (proto::OpDesc& op : ops) {
    visit(op);
    for_each_region(op, [&](OpDescs& inner) { for_each_op(inner, visit); });
  }
}

std::string* block_run_by(proto::OpDesc& op) {
  if (op.has_go()) return op.mutable_go()->mutable_block();
  return op.has_call() ? op.mutable_call()->mutable_block() : nullptr;
}

std::string origin_of(const proto::OpDesc& op, const Source& source) {
  const auto found = source.positions.find(&op);
  return found == source.positions.end() ? source.name : place_text(source, found->second);
}

void insert(OpDescs& ops, Insertions& insertions) {
  if (insertions.empty()) return;
  for (proto::OpDesc* op : take_all(ops)) {
    if (auto added = insertions.extract(op)) {
      for (proto::OpDesc* before : take_all(added.mapped())) ops.AddAllocated(before);
    }
    ops.AddAllocated(op);
    for_each_region(*op, [&](OpDescs& inner) { insert(inner, insertions); });
  }
}

void set_kernel(proto::OpDesc& op, const std::string& kernel, const std::vector<std::string>& args,
                const std::vector<std::string>& out) {
  proto::Kernel& call = *op.mutable_kernel();
  call.set_type(kernel);
  call.clear_args();
  call.mutable_args()->Add(args.begin(), args.end());
  call.clear_out();
  call.mutable_out()->Add(out.begin(), out.end());
}

}  // namespace sluice::language
