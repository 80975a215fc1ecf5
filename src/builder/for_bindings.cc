#include "builder/for_bindings.h"

#include "base/fail.h"
#include "builder/core/emitted.h"
#include "kernels/user/guard.h"
#include "tensor/type_rules.h"

namespace sluice {

bool detail::is_assignable(const Var& var) { return building::variable_of(var)->declared; }

void detail::add_otherwise(Builder& builder, const Function& otherwise, Origin origin) {
  Draft& draft = Draft::of(builder);
  building::Step* branch = draft.path.last_compound();
  if (branch == nullptr || branch->op->kind != ir::Kind::kIfElse ||
      !branch->op->regions[1].ops.empty()) {
    draft.refuse(origin, "an else must come directly after its if");
  }
  draft.path.reopen(*branch, [&] {
    try {
      draft.enter(Draft::Role::kBranch, *branch, 1, [&] { otherwise(); });
    } catch (...) {
      branch->op->regions[1].ops.clear();
      throw;
    }
  });
}

void detail::select_case_by_case(Builder& builder,
                                 const std::function<void(const AddCase&)>& add_all,
                                 SelectOptions options, Origin origin) {
  Draft& draft = Draft::of(builder);
  ir::Op select{
      .kind = ir::Kind::kSelect, .origin = draft.place(origin), .flag = options.prioritized};
  const building::Body& around = draft.body();
  draft.emit_compound(std::move(select), 0, [&](building::Step& owner) {
    bool has_default = false;
    add_all([&](const Case& next) {
      if (&draft.body() != &around) {
        draft.refuse(origin, "the cases of this select must stand directly inside it");
      }
      ir::Op action = draft.action_of(next);
      if (action.kind == ir::Kind::kDefault && std::exchange(has_default, true)) {
        draft.refuse(origin, kOneDefaultCase);
      }
      draft.path.move_to_end(owner);
      std::vector<ir::Region>& regions = owner.op->regions;
      regions.emplace_back();
      try {
        draft.emit_case(owner, regions.size() - 1, next, std::move(action));
      } catch (...) {
        regions.pop_back();
        throw;
      }
    });
    draft.path.move_to_end(owner);
  });
}

Function detail::unchanging(Builder& builder, const Function& function) {
  const auto first = std::make_shared<std::optional<std::string>>();
  const auto checked = [&builder, function, first](const std::vector<Var>& args) {
    Draft& draft = Draft::of(builder);
    const building::EmittedOps emitted(draft);
    std::vector<Var> results = function(args);
    std::string outline = emitted.outline(args, results);
    if (first->value_or(outline) != outline) {
      draft.refuse(
          function.origin(),
          "a stage's function is called again for each loop, and this one now emits other "
          "ops; bind what it uses as it is made, as in `lambda x, scale=scale: x * scale`");
    }
    *first = std::move(outline);
    return results;
  };
  return {checked, function.origin()};
}

std::string detail::add_kernel(Builder& builder, const std::shared_ptr<const Kernel>& kernel) {
  Draft& draft = Draft::of(builder);
  if (const auto known = draft.added_kernels.find(kernel); known != draft.added_kernels.end()) {
    return known->second;
  }
  Kernel renamed = *kernel;
  for (int use = 2; draft.kernels->kernels().contains(renamed.name); ++use) {
    renamed.name = fmt::format("{}_{}", kernel->name, use);
  }
  auto registry = std::make_shared<Registry>(*draft.kernels);
  registry->add(guarded({.registry = draft.kernels}, renamed));
  draft.kernels = std::move(registry);
  return draft.added_kernels[kernel] = renamed.name;
}

Tensor detail::converted(const Tensor& tensor, DType dtype) {
  return convert_exactly(tensor, dtype);
}

}  // namespace sluice
