#include "kernels/math/element_program.h"

#include <algorithm>

#include "kernels/math/cast.h"
#include "kernels/math/stretched.h"
#include "tensor/dtype.h"
#include "tensor/narrow.h"

namespace sluice {

using Term = ElementProgramBuilder::Term;

Term ElementProgramBuilder::argument(const Type& type) {
  const ElementProgram::Place place = program_.first_result();
  program_.arguments.push_back({type});
  return {add({.dtype = type.dtype(), .is_single = type.is_scalar(), .place = place}),
          ElementProgram::Arguments().set(place)};
}

Term ElementProgramBuilder::constant(Tensor scalar) {
  const DType dtype = scalar.dtype();
  return {add({.dtype = dtype, .is_single = true, .constant = std::move(scalar)}), {}};
}

Term ElementProgramBuilder::call(const Kernel& kernel, const CheckedAttributes& attrs,
                                 std::span<const Term> operands, DType result) {
  const DType given = nodes_[operands.back().node].dtype;
  Term term{};
  std::vector<int> in;
  for (const Term& operand : operands) {
    in.push_back(widens_elements(kernel, given) ? widen(operand.node) : operand.node);
    term.sources |= operand.sources;
  }
  const ElementLoop loop = element_loop(kernel, given, attrs);
  term.node = add_loop(loop, std::move(in));
  if (loop.result != result) term.node = add_loop(cast_loop(loop.result, result), {term.node});
  return term;
}

Term ElementProgramBuilder::expand_like(const Term& x, const Term& like) {
  require_whole(like);
  return {x.node, x.sources | like.sources};
}

Term ElementProgramBuilder::sum_like(const Term& x, const Term& like) {
  require_whole(x);
  require_whole(like);
  return x;
}

void ElementProgramBuilder::add_result(const Term& term, const Type& type) {
  require_whole(term);
  int node = term.node;
  const bool is_stretched = nodes_[node].in.empty() && term.sources.count() > 1;
  if (is_stretched || nodes_[node].is_single) {
    node = add({.dtype = type.dtype(), .loop = {copy_loop(type.dtype())}, .in = {node}});
  }
  results_.push_back(node);
  program_.results.push_back({type});
}

ElementProgram ElementProgramBuilder::build() && {
  find_last_readers();
  place_results();
  for (Node& node : nodes_) {
    if (!node.constant.has_value() || node.last_reader < 0) continue;
    node.place = program_.first_slot();
    program_.constants.push_back(node.constant);
  }
  std::vector<ElementProgram::Place> free_slots;
  for (int node = 0; node < std::ssize(nodes_); ++node) {
    if (!nodes_[node].in.empty() && nodes_[node].last_reader >= 0) add_step(node, free_slots);
  }
  return std::move(program_);
}

int ElementProgramBuilder::add(Node node) {
  program_.widest = std::max(program_.widest, element_bytes(node.dtype));
  nodes_.push_back(std::move(node));
  return static_cast<int>(nodes_.size()) - 1;
}

int ElementProgramBuilder::add_loop(const ElementLoop& loop, std::vector<int> in) {
  const bool is_single = std::ranges::all_of(in, [&](int node) { return nodes_[node].is_single; });
  return add({.dtype = loop.result, .is_single = is_single, .loop = loop, .in = std::move(in)});
}

int ElementProgramBuilder::widen(int node) {
  if (nodes_[node].wide < 0) {
    const DType narrow = nodes_[node].dtype;
    const int wide = nodes_[node].constant.has_value()
                         ? constant(widened(nodes_[node].constant)).node
                         : add_loop(cast_loop(narrow, computed_as(narrow)), {node});
    nodes_[node].wide = wide;
  }
  return nodes_[node].wide;
}

void ElementProgramBuilder::require_whole(const Term& term) {
  std::vector<ElementProgram::Arguments>& sets = program_.must_be_whole;
  if (std::ranges::count(sets, term.sources) == 0) sets.push_back(term.sources);
}

// A node that no result depends on is left without a reader.
void ElementProgramBuilder::find_last_readers() {
  const int end = static_cast<int>(nodes_.size());
  for (const int node : results_) nodes_[node].last_reader = end;
  for (int node = end - 1; node >= 0; --node) {
    if (nodes_[node].last_reader < 0) continue;
    for (const int in : nodes_[node].in) {
      nodes_[in].last_reader = std::max(nodes_[in].last_reader, node);
    }
  }
  for (int i = 0; i < program_.first_result(); ++i) {
    program_.arguments[i].is_read = nodes_[i].last_reader >= 0;
  }
}

void ElementProgramBuilder::place_results() {
  for (int i = 0; i < std::ssize(results_); ++i) {
    Node& node = nodes_[results_[i]];
    if (node.place < 0) node.place = program_.first_result() + i;
    ElementProgram::Result& result = program_.results[i];
    result.place = node.place;
    for (int arg = 0; arg < program_.first_result(); ++arg) {
      const Node& given = nodes_[arg];
      if (given.dtype == node.dtype && !given.is_single && given.last_reader <= results_[i]) {
        result.overwrites.push_back(arg);
      }
    }
    // Prefers the argument that is read last: it is in the cache, and the fewest other results
    // could reuse it.
    std::ranges::stable_sort(result.overwrites, std::greater<>(),
                             [&](int arg) { return nodes_[arg].last_reader; });
  }
}

void ElementProgramBuilder::add_step(int node, std::vector<ElementProgram::Place>& free_slots) {
  Node& made = nodes_[node];
  ElementProgram::Step step{made.loop.run,
                            made.loop.coefficients,
                            {},
                            static_cast<int>(made.in.size()),
                            0,
                            0,
                            made.is_single,
                            made.loop.primitive,
                            nodes_[made.in.back()].dtype};
  for (size_t i = 0; i < made.in.size(); ++i) {
    step.in[i] = nodes_[made.in[i]].place;
    if (nodes_[made.in[i]].is_single && !made.is_single) step.repeated |= 1U << i;
  }
  const auto release = [&](bool same_dtype) {
    for (const int in : made.in) {
      Node& read = nodes_[in];
      if (read.last_reader != node || read.place < program_.first_slot()) continue;
      if ((read.dtype == made.dtype) != same_dtype) continue;
      free_slots.push_back(std::exchange(read.place, -1));
    }
  };
  // A loop may overwrite an operand only if it has the result's dtype, so those slots are freed
  // first.
  release(true);
  if (made.place < 0) {
    if (free_slots.empty()) free_slots.push_back(program_.first_slot() + program_.slots++);
    made.place = free_slots.back();
    free_slots.pop_back();
  }
  release(false);
  step.out = made.place;
  program_.steps.push_back(step);
}

}  // namespace sluice
