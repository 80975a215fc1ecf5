// Declarations, go bodies, and the variables that the source does not name.
#include <fmt/format.h>

#include "base/text.h"
#include "language/constants.h"
#include "language/emitter.h"
#include "program/literal.h"
#include "program/spelling.h"

namespace sluice::language {
namespace {

void declare(const std::vector<Port>& ports,
             google::protobuf::RepeatedPtrField<proto::VarDesc>& descs, FileContext& file) {
  for (const Port& port : ports) {
    proto::VarDesc& desc = *descs.Add();
    file.unit.source->positions[&desc] = file.tokens.position_of(port.span);
    desc.set_name(port.name);
    *desc.mutable_type() = *port.type;
    desc.set_tied_to(port.tied_to);
    desc.set_optional(port.optional);
    if (port.initial.is_absent()) continue;
    try {
      proto::TensorDesc& initial = *desc.mutable_initial();
      initial = constant_of(port.initial, file.tokens, port.type->dtype());
      // One value fills a shape that is fixed.
      if (initial.shape().empty() && std::ranges::count(port.type->shape(), -1) == 0) {
        *initial.mutable_shape() = port.type->shape();
      }
    } catch (const Mistake& mistake) {
      file.errors.add(mistake.position, mistake.cause);
    }
  }
}

}  // namespace

void add_funcs(const File& file, Unit& unit, Errors& errors) {
  FileContext context{file.tokens, unit, errors};
  for (const Token& token : file.tokens.code) {
    if (token.kind == Token::Kind::kQuotedName) context.quoted_names.insert(value_of(token));
  }
  proto::ProgramDesc& program = unit.source->desc;
  const int imported = program.blocks_size();
  for (const Func& func : file.funcs) {
    proto::BlockDesc& block = *program.add_blocks();
    unit.source->positions[&block] = file.tokens.position_of(func.span);
    block.set_name(func.name);
    declare(func.params, *block.mutable_params(), context);
    declare(func.results, *block.mutable_results(), context);
  }
  for (const proto::BlockDesc& block : program.blocks()) context.blocks[block.name()] = &block;
  for (int i = 0; i < std::ssize(file.funcs); ++i) {
    BlockEmitter(context, *program.mutable_blocks(imported + i)).func(file.funcs[i]);
  }
}

void set_integers(proto::OpDesc& kernel, const std::string& name, std::span<const int64_t> values) {
  (*kernel.mutable_kernel()->mutable_attrs())[name].mutable_ints()->Add(values.begin(),
                                                                        values.end());
}

BlockEmitter::BlockEmitter(FileContext& file, proto::BlockDesc& block, BlockEmitter* outer)
    : file_(file),
      block_(block),
      captures_(outer == nullptr ? nullptr : &outer->captures_, file.errors),
      ops_(block.mutable_ops()) {}

void BlockEmitter::func(const Func& func) {
  func_ = &func;
  for (const Port& param : func.params) captures_.write(param.name, position(param.span));
  statements(func.body);
  for (const Port& result : func.results) captures_.read(result.name, position(result.span));
}

void BlockEmitter::go_body(const Statement& statement) {
  proto::BlockDesc& body = *file_.unit.source->desc.add_blocks();
  file_.unit.source->positions[&body] = position(statement.span);
  std::string name = statement.text;
  const std::string stem = name.empty() ? block_.name() + ".go" : name + "_";
  int& number = file_.numbered_bodies.try_emplace(stem, name.empty() ? 0 : 1).first->second;
  while (name.empty() || file_.blocks.contains(name) || file_.unit.go_bodies.contains(name)) {
    name = stem + std::to_string(++number);
  }
  body.set_name(name);
  file_.unit.go_bodies.insert(name);
  BlockEmitter inner(file_, body, this);
  inner.statements(statement.bodies[0]);
  proto::OpDesc& op = add_op(statement.span);
  op.mutable_go()->set_block(name);
  for (const std::string& captured : inner.captures_.finish()) {
    op.mutable_go()->add_args(captured);
    proto::VarDesc& param = *body.add_params();
    file_.unit.source->positions[&param] = position(statement.span);
    param.set_name(captured);
    param.mutable_type()->set_dtype(proto::BOOL);  // Until it is settled.
  }
  overload(op, Overload::kGoBody);
}

void BlockEmitter::refuse(Span span, const std::string& cause) const {
  throw Mistake{position(span), cause};
}

proto::OpDesc& BlockEmitter::add_op(Span span) {
  proto::OpDesc& op = *ops_->Add();
  file_.unit.source->positions[&op] = position(span);
  return op;
}

proto::OpDesc& BlockEmitter::add_kernel(const Destination& to, const std::string& kernel,
                                        const Names& args) {
  proto::OpDesc& op = add_op(to.span);
  set_kernel(op, kernel, args, to.names);
  op.mutable_kernel()->set_ok(to.ok);
  return op;
}

void BlockEmitter::overload(google::protobuf::Message& message, Overload overload) {
  file_.unit.pending.insert_or_assign(&message, Pending{overload, &message});
}

void BlockEmitter::inside(OpDescs& ops, FunctionRef<void()> emit) {
  OpDescs* const outer = std::exchange(ops_, &ops);
  try {
    emit();
  } catch (const Mistake& mistake) {
    file_.errors.add(mistake.position, mistake.cause);
  }
  ops_ = outer;
}

// A temporary is named by its source text, so that messages can say `a + b`, and so that a snapshot
// survives changes to comments or layout. Equal text has equal types throughout a block.
std::string BlockEmitter::temporary(Span span) {
  constexpr size_t kLongestName = 60;
  std::string text = file_.tokens.text_of(span, kLongestName);
  if (is_literal(text)) text = "(" + text + ")";
  const bool may_differ = text.ends_with("...") || name_length(text) == text.size() ||
                          text.starts_with('`') || file_.quoted_names.contains(text);
  return may_differ || ++temporaries_[text] > 1 ? private_variable(text) : text;
}

std::string BlockEmitter::private_variable(std::string_view about) {
  std::string name;
  do {
    name = fmt::format("{} #{}", about, ++private_variables_);
  } while (file_.quoted_names.contains(name));
  return is_literal(name) ? "(" + name + ")" : name;
}

std::string BlockEmitter::written(const Expression& target) {
  if (target.is_absent()) return private_variable("_");
  if (target.kind != Expression::Kind::kName) refuse(target.span, "a variable is needed here");
  captures_.write(target.text, position(target.span));
  return target.text;
}

Names BlockEmitter::written(std::span<const Expression> targets) {
  Names names;
  for (const Expression& target : targets) names.push_back(written(target));
  return names;
}

}  // namespace sluice::language
