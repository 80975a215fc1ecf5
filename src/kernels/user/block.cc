#include "kernels/user/block.h"

#include <set>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "program/literal.h"

namespace sluice {
namespace {

// Gives the Tensors in a signature the types that were stated for them, in order.
class TypeFiller {
 public:
  explicit TypeFiller(const std::vector<Type>& tensors) : tensors_(tensors) {}

  Type fill(const detail::BlockType& type) {
    using Form = detail::BlockType::Form;
    if (type.form == Form::kScalar) return type.dtype;
    if (type.form == Form::kResource) fail("a resource can only be a param");
    if (type.form == Form::kTensor) {
      return ++met_ <= tensors_.size() ? stated_tensor(tensors_[met_ - 1]) : DType::kBool;
    }
    std::vector<Type> elements;
    elements.reserve(type.elements.size());
    for (const detail::BlockType& element : type.elements) elements.push_back(fill(element));
    if (type.form != Form::kList) return Type::channel(std::move(elements));
    if (elements[0].kind() == Type::Kind::kList) fail("a list cannot hold lists");
    return Type::list(elements[0]);
  }

  void check_count() const {
    if (met_ == tensors_.size()) return;
    fail("`tensors` lists {}, but there {} {}", counted(tensors_.size(), "type"),
         met_ == 1 ? "is" : "are", counted(met_, "Tensor"));
  }

 private:
  const std::vector<Type>& tensors_;
  size_t met_ = 0;
};

std::string port_name(const std::vector<std::string>& names, const std::string& noun, size_t index,
                      size_t count) {
  if (names.empty()) return noun + std::to_string(index);
  if (names.size() != count) {
    fail("`{}s` lists {}, but the function has {}", noun, counted(names.size(), "name"),
         counted(count, noun));
  }
  if (names[index].empty() || is_literal(names[index])) {
    fail("{} cannot name a {}", quote(names[index]), noun);
  }
  return names[index];
}

}  // namespace

UserBlock::UserBlock(const UserKinds& kinds, const std::string& name, detail::BlockFunction erased,
                     const BlockOptions& options, Origin origin)
    : function(std::move(erased)),
      stack_bytes(options.stack_bytes),
      restartable(options.restartable) {
  if (name == "main") fail("only the program has a main block");
  if (options.stack_bytes < limits::kLeastBlockStackBytes ||
      options.stack_bytes > limits::kBlockStackBytes) {
    fail("stack_bytes must be from {} to {}, not {}", limits::kLeastBlockStackBytes,
         limits::kBlockStackBytes, options.stack_bytes);
  }
  desc.set_name(name);
  desc.add_ops()->set_origin(fmt::format("{}:{}", origin.file, origin.line));
  TypeFiller types(options.tensors);
  for (const detail::BlockType& param : function.params) {
    params.push_back({port_name(options.params, "param", params.size(), function.params.size()),
                      param.resource != nullptr
                          ? Type::resource(user_kind(kinds, *param.resource)->name)
                          : types.fill(param)});
  }
  for (const detail::BlockType& result : function.results) {
    results.push_back(
        {port_name(options.results, "result", results.size(), function.results.size()),
         types.fill(result)});
  }
  types.check_count();
  std::set<std::string_view> names;
  for (const std::vector<Port>* ports : {&params, &results}) {
    for (const Port& port : *ports) {
      if (!names.insert(port.name).second) fail("the name {} is used twice", quote(port.name));
    }
  }
}

Type type_of_handle(const detail::BlockType& handle, const std::vector<Type>& tensors) {
  TypeFiller types(tensors);
  Type type = types.fill(handle);
  types.check_count();
  return type;
}

}  // namespace sluice
