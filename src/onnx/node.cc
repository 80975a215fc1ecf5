#include "onnx/node.h"

#include <algorithm>

#include "base/text.h"
#include "onnx/translation.h"

namespace sluice::onnx {
namespace {

// ONNX's numbers.
enum AttributeKind : uint8_t {
  kOneReal = 1,
  kOneInteger,
  kOneText,
  kOneTensor,
  kOneGraph,
  kReals,
  kIntegers,
  kTexts,
  kOneSparseTensor = 11,
};

const wire::Attribute& attribute_of(const Node& node, std::string_view name, AttributeKind kind) {
  const auto found = node.attributes.find(name);
  if (found == node.attributes.end()) fail("the attribute {} is missing", quote(name));
  if (found->second->type() != kind) fail("the attribute {} has the wrong type", quote(name));
  return *found->second;
}

}  // namespace

const Term& Node::in(size_t input) const {
  if (!has(input)) fail("its input {} is missing", input + 1);
  return inputs[input];
}

int64_t Node::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return !has(name) && fallback ? *fallback : attribute_of(*this, name, kOneInteger).i();
}

bool Node::flag(std::string_view name, bool fallback) const {
  return integer(name, fallback ? 1 : 0) != 0;
}

double Node::real(std::string_view name, std::optional<double> fallback) const {
  return !has(name) && fallback ? *fallback : attribute_of(*this, name, kOneReal).f();
}

std::string Node::text(std::string_view name, std::optional<std::string> fallback) const {
  return !has(name) && fallback ? *std::move(fallback) : attribute_of(*this, name, kOneText).s();
}

std::string Node::choice(std::string_view name,
                         std::initializer_list<std::string_view> known) const {
  std::string given = text(name, std::string(*known.begin()));
  if (std::ranges::count(known, given) == 0) unsupported("the {} {}", name, quote(given));
  return given;
}

DType Node::dtype(std::string_view name, std::optional<DType> fallback) const {
  return integer(name, 0) == 0 && fallback ? *fallback : dtype_of(integer(name));
}

Integers Node::integers(std::string_view name) const {
  if (!has(name)) return {};
  const auto& all = attribute_of(*this, name, kIntegers).ints();
  return {all.begin(), all.end()};
}

std::vector<double> Node::reals(std::string_view name) const {
  if (!has(name)) return {};
  const auto& all = attribute_of(*this, name, kReals).floats();
  return {all.begin(), all.end()};
}

std::vector<std::string> Node::texts(std::string_view name) const {
  if (!has(name)) return {};
  const auto& all = attribute_of(*this, name, kTexts).strings();
  return {all.begin(), all.end()};
}

Tensor Node::tensor(std::string_view name) const {
  const Model& model = translation.model();
  if (has(name) && attributes.at(name)->type() == kOneSparseTensor) {
    return model.tensor(attributes.at(name)->sparse_tensor());
  }
  return model.tensor(attribute_of(*this, name, kOneTensor).t());
}

const wire::Graph& Node::graph(std::string_view name) const {
  return attribute_of(*this, name, kOneGraph).g();
}

Terms Node::integers(std::string_view name, size_t input) const {
  if (has(input)) return scalars(cast(in(input), DType::kInt64));
  Terms all;
  for (const int64_t value : integers(name)) all.push_back(writer.constant(value));
  return all;
}

Terms Node::run(const wire::Graph& body, const Terms& arguments) const {
  return translation.run_subgraph(body, scope, arguments);
}

std::optional<int> Node::declared_rank() const {
  if (proto.output().empty()) return {};
  const auto found = scope.schedule.declared_ranks.find(proto.output(0));
  return found == scope.schedule.declared_ranks.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace sluice::onnx
