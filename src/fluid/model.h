// A Fluid program as its file describes it. Nothing in it has been checked.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/attribute.h"

namespace sluice::fluid {

// A tensor's type, with Paddle's code for the element type.
struct TensorType {
  // Throws Error if the bytes are not a TensorDesc.
  static TensorType parse(std::string_view bytes);

  int element = 0;
  std::vector<int64_t> sizes;
};

// Returns nothing for an element type that sluice lacks.
std::optional<DType> dtype_of(int64_t element);
// Returns 0 for an unknown element type.
int64_t element_size(int element);
std::string element_name(int64_t element);
std::string describe(const TensorType& type);

struct Variable {
  bool is_tensor = false;
  // Whether the parameter files hold it.
  bool is_saved = false;
  TensorType type;
};

struct Setting {
  Attribute value;
  bool is_flag = false;
  // False for kinds of value that are not parsed, such as a block or a variable.
  bool is_plain = true;
};

template <class T>
using ByName = std::map<std::string, T, std::less<>>;

// The getters throw Error for an attribute of another kind. A list that is absent is empty.
struct Op {
  int64_t integer(std::string_view name, int64_t fallback) const;
  bool flag(std::string_view name, bool fallback) const { return integer(name, fallback) != 0; }
  double real(std::string_view name, double fallback) const;
  std::string text(std::string_view name, std::string_view fallback) const;
  std::vector<int64_t> integers(std::string_view name) const;
  std::vector<double> reals(std::string_view name) const;

  std::string type;
  // Variables' names by slot. Empty slots are left out.
  ByName<std::vector<std::string>> inputs, outputs;
  ByName<Setting> attributes;
};

struct Model {
  // Throws Error.
  static Model parse(std::string_view bytes);

  // Such as 2002002 for Paddle 2.2.2, or 0.
  int64_t version = 0;
  // The first block's variables, in the order of a combined parameter file.
  ByName<Variable> variables;
  std::vector<Op> ops;
  // The ops of the other blocks, which only control flow runs.
  std::vector<Op> nested_ops;
};

}  // namespace sluice::fluid
