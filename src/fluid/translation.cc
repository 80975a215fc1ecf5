#include "fluid/translation.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "io/utf8.h"
#include "program/literal.h"

namespace sluice::fluid {
namespace {

// Declared sizes are enforced only where the weights fix them anyway: the width of a matrix (unless
// it holds ids), and the channels that a convolution reads.
Type feed_type(const Edge& edge) {
  const TensorType& declared = edge.variable->type;
  int bound = declared.sizes.size() == 2 ? 1 : -1;
  for (const Node* reader : edge.readers) {
    if (reader->op.type == "lookup_table_v2") bound = -1;
    if (declared.sizes.size() == 4 && reader->has("Filter") && reader->has("Input") &&
        reader->all("Input")[0] == &edge) {
      bound = takes_channels_last(reader->op) ? 3 : 1;
    }
  }
  Shape shape;
  for (const int64_t size : declared.sizes) {
    shape.push_back(shape.rank() == bound && size > 0 ? size : -1);
  }
  return {dtype_of(declared.element).value(), shape};
}

// The builder's messages begin with a location, which here would only repeat the op.
std::string_view without_place(std::string_view message) {
  constexpr std::string_view kMark = ": error: ";
  const size_t mark = message.find(kMark);
  return mark == std::string_view::npos ? message : message.substr(mark + kMark.size());
}

}  // namespace

Program Translation::run() {
  const std::vector<const Node*> fetches = by_column("fetch");
  if (fetches.empty()) fail("it has no fetch op; save the model with save_inference_model");
  for (const Node* node : by_column("feed")) visit(*node, &Translation::feed);
  for (const Node& node : graph_.nodes) {
    if (node.rule != nullptr) visit(node, &Translation::compute);
  }
  for (const Node* node : fetches) visit(*node, &Translation::fetch);
  return builder_.build();
}

void Translation::visit(const Node& node, void (Translation::*action)()) {
  node_ = &node;
  try {
    (this->*action)();
  } catch (const Error& error) {
    fail("op {} ({}): {}", node.number, node.op.type, without_place(error.what()));
  }
}

std::vector<const Node*> Translation::by_column(std::string_view type) {
  std::map<int64_t, const Node*> columns;
  for (const Node& node : graph_.nodes) {
    if (node.op.type != type) continue;
    const int64_t column = node.op.integer("col", -1);
    if (column < 0 || !columns.emplace(column, &node).second) {
      fail(R"(op {} ({}): it needs a "col" of its own, from 0)", node.number, type);
    }
  }
  std::vector<const Node*> nodes;
  nodes.reserve(columns.size());
  for (const auto& [column, node] : columns) nodes.push_back(node);
  return nodes;
}

void Translation::feed() {
  std::string name = node_->output->name;
  if (!is_utf8(name)) fail("the feed's name is not UTF-8");
  if (name.empty() || is_literal(name)) {
    do {
      name.insert(0, "_");
    } while (graph_.model.variables.contains(name));
  }
  give(builder_.param(name, feed_type(*node_->output), origin()));
}

void Translation::compute() { node_->rule->translate(*this); }

void Translation::fetch() {
  builder_.result(fmt::format("fetch{}", op().integer("col", 0)), {input("X"), origin()});
}

Var Translation::input(const Edge& edge) {
  if (!values_.contains(&edge)) values_.emplace(&edge, constant(parameters_.at(edge.name)));
  return values_.at(&edge);
}

std::vector<Operand> Translation::scalars(std::string_view slot) {
  std::vector<Operand> elements;
  for (const Edge* edge : node_->all(slot)) {
    const Var tensor = input(*edge);
    const int64_t count = node_->all(slot).size() > 1 ? 1 : expected_shape(*edge).count();
    if (count < 0 || count > Shape::kMaxRank) {
      fail("the input {} must have a known length, of at most {}", quote(slot), Shape::kMaxRank);
    }
    if (count == 1) {
      elements.emplace_back(apply("reshape", {tensor}));
      continue;
    }
    const Var vector = apply("reshape", {tensor, count});
    for (int64_t i = 0; i < count; ++i) elements.emplace_back(apply("gather", {vector, i}));
  }
  return elements;
}

Shape Translation::expected_shape(const Edge& edge) {
  Shape shape = input(edge).type().shape();
  if (edge.variable == nullptr || std::ssize(edge.variable->type.sizes) != shape.rank())
    return shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] < 0) shape[axis] = std::max<int64_t>(edge.variable->type.sizes[axis], -1);
  }
  return shape;
}

Var Translation::apply(std::string_view kernel, const std::vector<Operand>& args,
                       const Attributes& attributes) {
  return builder_.apply(kernel, args, attributes, origin());
}

Var Translation::scalar_as_declared(const Var& x) {
  constexpr int64_t kFirstWithScalars = 2'005'000;
  const Variable* declared = node_->output->variable;
  const bool stays = graph_.model.version >= kFirstWithScalars && declared != nullptr &&
                     declared->type.sizes.empty();
  return x.type().is_scalar() && !stays ? apply("reshape", {x, 1}) : x;
}

std::vector<Operand> operands_of(const std::vector<int64_t>& numbers) {
  return {numbers.begin(), numbers.end()};
}

}  // namespace sluice::fluid
