// The Builder's go bodies, scopes, named blocks and calls.

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "builder/core/draft.h"
#include "builder/core/included.h"

namespace sluice {
namespace {

const building::Block& callable_block(Draft& draft, std::string_view name, Origin origin) {
  const building::Block* block = building::block_to_run(draft, name);
  if (block == nullptr) {
    draft.refuse(origin, fmt::format("there is no block {}{}", quote(name),
                                     suggest(name, draft.blocks(), &building::Block::name)));
  }
  if (!block->complete) {
    draft.refuse(origin, fmt::format("{} is still being defined, and calls may not form a cycle; "
                                     "start() may",
                                     quote(name)));
  }
  return *block;
}

// `args` has a null for each param that is left to its default.
std::vector<ir::Value*> block_inputs(Draft& draft, const building::Block& block,
                                     const std::vector<const Operand*>& args, Origin origin) {
  std::vector<ir::Value*> inputs;
  for (size_t i = 0; i < args.size(); ++i) {
    const ir::Port& param = block.params[i];
    const std::string what =
        fmt::format("the param {} of {}", quote(param.value->text()), quote(block.name));
    if (args[i] != nullptr) {
      inputs.push_back(draft.input(*args[i], param.type, what, origin));
    } else if (param.initial.has_value()) {
      inputs.push_back(draft.emit_constant(param.initial.values, origin));
    } else {
      draft.refuse(origin, what + " is not given, and has no default");
    }
  }
  return inputs;
}

std::vector<const Operand*> by_position(Draft& draft, const building::Block& block,
                                        const std::vector<Operand>& args, Origin origin) {
  if (args.size() > block.params.size()) {
    draft.refuse(origin, fmt::format("{} takes {}, but is given {}", quote(block.name),
                                     counted(block.params.size(), "argument"), args.size()));
  }
  std::vector<const Operand*> given(block.params.size());
  for (size_t i = 0; i < args.size(); ++i) given[i] = &args[i];
  return given;
}

std::vector<Var> emit_call(Draft& draft, const building::Block& block,
                           const std::vector<const Operand*>& args, Origin origin) {
  ir::Op op{.kind = ir::Kind::kCall,
            .origin = draft.place(origin),
            .text = block.name,
            .in = block_inputs(draft, block, args, origin)};
  if (block.draws_random) {
    for (const building::Body* r = &draft.body(); r != nullptr; r = r->parent) {
      if (r->keys == nullptr) continue;
      draft.refuse(origin, fmt::format("{} would draw the same numbers for every item; draw them "
                                       "in the stage's function, or pass keys as arguments",
                                       quote(block.name)));
    }
    draft.body().block->draws_random = true;
  }
  for (const ir::Port& result : block.results) {
    op.out.push_back(draft.new_result(result.type, result.value->text()));
  }
  return draft.wrap(draft.emit(std::move(op)).out);
}

}  // namespace

void Builder::go(const Function& body, Origin origin) { go("go", body, origin); }

void Builder::go(std::string_view name, const Function& body, Origin origin) {
  if (name.empty()) draft_->refuse(origin, "a block's name cannot be empty");
  ir::Op op{.kind = ir::Kind::kGo, .origin = draft_->place(origin), .text = std::string(name)};
  draft_->emit_with_body(std::move(op), Draft::Role::kGo, [&] {
    draft_->body().op().go_body = &draft_->body();
    body();
  });
}

void Builder::keep_private(const std::vector<Var>& vars, Origin origin) {
  building::Body& frame = *draft_->body().frame();
  for (const Var& var : vars) frame.kept_private.push_back(draft_->use(var, origin));
}

void Builder::block(std::string_view name, const Function& body, Origin origin) {
  if (name.empty()) draft_->refuse(origin, "a block's name cannot be empty");
  if (draft_->find_block(name) != nullptr) {
    draft_->refuse(origin, fmt::format("there is a block {} already", quote(name)));
  }
  building::Block& block = draft_->add_block(std::string(name));
  const auto fill = [&] {
    if (!body().empty())
      draft_->refuse(origin, "a block gives its results by result(), not return");
    for (ir::Port& result : block.results) {
      result.value = draft_->path.read(building::variable_of(result.value));
    }
  };
  try {
    draft_->enter_block(block, fill);
  } catch (...) {
    draft_->drop_block(block);
    throw;
  }

  block.complete = true;
}

void Builder::start(std::string_view block, const std::vector<Operand>& args, Origin origin) {
  ir::Op op{.kind = ir::Kind::kGo, .origin = draft_->place(origin), .text = std::string(block)};
  if (const building::Block* known = building::block_to_run(*draft_, block);
      known != nullptr && known->complete) {
    op.in = block_inputs(*draft_, *known, by_position(*draft_, *known, args, origin), origin);
  } else {
    for (const Operand& arg : args) op.in.push_back(draft_->input(arg, origin));
  }
  draft_->emit(std::move(op));
}

std::vector<Var> Builder::call(std::string_view block, const std::vector<Operand>& args,
                               Origin origin) {
  const building::Block& callee = callable_block(*draft_, block, origin);
  return emit_call(*draft_, callee, by_position(*draft_, callee, args, origin), origin);
}

std::vector<Var> Builder::call_named(std::string_view block, const NamedVars& args, Origin origin) {
  const building::Block& callee = callable_block(*draft_, block, origin);
  std::deque<Operand> operands;
  std::vector<const Operand*> given(callee.params.size());
  for (const auto& [name, value] : args) {
    const auto found = callee.param_places.find(name);
    if (found == callee.param_places.end()) {
      const auto name_of = [](const ir::Port& param) { return param.value->text(); };
      draft_->refuse(origin, fmt::format("{} has no param {}{}", quote(block), quote(name),
                                         suggest(name, callee.params, name_of)));
    }
    const size_t index = found->second;
    if (given[index] != nullptr) draft_->refuse(origin, quote(name) + " is given twice");
    given[index] = &operands.emplace_back(value);
  }
  return emit_call(*draft_, callee, given, origin);
}

std::vector<Type> Builder::result_types(const Function& function, const std::vector<Type>& args,
                                        Origin origin) {
  building::Block& block = *draft_->body().block;
  const size_t param_count = block.params.size();
  const size_t block_count = draft_->blocks().size();
  const int backward_passes = draft_->backward_passes;
  std::vector<Type> types;
  ir::Ops dropped;
  draft_->enter_scratch(dropped, [&] {
    std::vector<Var> vars;
    vars.reserve(args.size());
    for (const Type& type : args) vars.push_back(draft_->wrap(draft_->make_variable(type, "arg")));
    for (const Var& var : function(std::move(vars)))
      types.push_back(draft_->use(var, origin)->type);
  });
  block.drop_params_from(param_count);
  draft_->drop_blocks_from(block_count);
  draft_->backward_passes = backward_passes;
  return types;
}

}  // namespace sluice
