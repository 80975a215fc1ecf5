// Several elementwise kernels as one program of row loops. It runs on a tile of elements at a time,
// so that what passes from one loop to the next stays in the first-level cache.
#pragma once

#include <bitset>
#include <span>
#include <vector>

#include "kernels/math/element_loop.h"

namespace sluice {

// Every result has the "whole shape": the shape to which all the arguments broadcast.
struct ElementProgram {
  static constexpr int kMostOps = 48;
  static constexpr int kMostArguments = 32;
  static constexpr int kMostPlaces = kMostArguments + 8 * kMostOps;

  using Arguments = std::bitset<kMostArguments>;
  // Where a value's elements are. The arguments come first, then the results, the constants, and
  // the slots for intermediate values.
  using Place = int;

  struct Argument {
    Type type;
    bool is_read = false;  // False if only its shape is needed.
  };

  struct Step {
    RowLoop loop;
    Coefficients coefficients;
    std::array<Place, ElementRow::kMaxOperands> in;
    int arity;
    Place out;
    unsigned repeated;
    bool is_single;  // Its operands and its result have one element each.
    Primitive primitive;
    DType operand;  // The dtype of the last operand.
  };

  struct Result {
    Type type;
    // The result's own place, unless it is the same tensor as an argument or an earlier result.
    Place place;
    // The arguments whose buffers the result could reuse, best first.
    std::vector<int> overwrites;
  };

  Place first_result() const { return static_cast<Place>(arguments.size()); }
  Place first_constant() const { return first_result() + static_cast<Place>(results.size()); }
  Place first_slot() const { return first_constant() + static_cast<Place>(constants.size()); }

  std::vector<Argument> arguments;
  std::vector<Result> results;
  std::vector<Tensor> constants;
  int slots = 0;
  size_t widest = 1;  // The bytes of the largest element.
  std::vector<Step> steps;
  // The program applies only if each of these sets broadcasts to the whole shape by itself.
  std::vector<Arguments> must_be_whole;
};

// Takes at most kMostArguments arguments, not all scalars, and then at most kMostOps ops. No dtype
// is STRING.
class ElementProgramBuilder {
 public:
  // A tensor that the program reads or computes.
  struct Term {
    int node;
    ElementProgram::Arguments sources;  // The arguments that broadcast to this term's shape.
  };

  Term argument(const Type& type);
  Term constant(Tensor scalar);
  // The kernel must have `elementwise`.
  Term call(const Kernel& kernel, const CheckedAttributes& attrs, std::span<const Term> operands,
            DType result);
  // These two apply only where `like` has the whole shape, and so nothing is summed.
  Term expand_like(const Term& x, const Term& like);
  Term sum_like(const Term& x, const Term& like);

  void add_result(const Term& term, const Type& type);
  ElementProgram build() &&;

 private:
  // An argument, a constant, or the result of a loop over earlier nodes.
  struct Node {
    DType dtype;
    bool is_single = false;
    Tensor constant;
    ElementLoop loop;
    std::vector<int> in;
    int wide = -1;  // The node with this value widened, or -1.
    int last_reader = -1;
    ElementProgram::Place place = -1;
  };

  int add(Node node);
  int add_loop(const ElementLoop& loop, std::vector<int> in);
  int widen(int node);
  void require_whole(const Term& term);
  void find_last_readers();
  void place_results();
  void add_step(int node, std::vector<ElementProgram::Place>& free_slots);

  ElementProgram program_;
  std::vector<Node> nodes_;
  std::vector<int> results_;
};

}  // namespace sluice
