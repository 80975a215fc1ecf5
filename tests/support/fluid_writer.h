// Writes small models in Paddle's Fluid format, field by field. It shares nothing with the
// importer, so a wrong field number there shows.
#pragma once

#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "sluice/tensor.h"
#include "support/wire.h"
#include "tensor/dtype.h"

namespace sluice::fluid_file {

using Ints = std::vector<int64_t>;
using wire_bytes::bytes_field, wire_bytes::float_field, wire_bytes::number_field, wire_bytes::raw;

// An attribute's kind and value.
struct Setting {
  Setting(int value) : fields(number_field(2, 0) + number_field(3, value)) {}
  Setting(double value) : fields(number_field(2, 1) + float_field(4, value)) {}
  Setting(const char* value) : fields(number_field(2, 2) + bytes_field(5, value)) {}
  Setting(const Ints& values) : fields(number_field(2, 3)) {
    for (const int64_t value : values) fields += number_field(6, value);
  }
  Setting(const std::vector<double>& values) : fields(number_field(2, 4)) {
    for (const double value : values) fields += float_field(7, value);
  }
  Setting(bool value) : fields(number_field(2, 6) + number_field(10, value ? 1 : 0)) {}
  Setting(int64_t value) : fields(number_field(2, 9) + number_field(13, value)) {}

  std::string fields;
};

using Settings = std::map<std::string, Setting>;
// A slot that is named several times holds several variables.
using Slots = std::vector<std::pair<std::string, std::string>>;

inline int element_of(DType dtype) {
  constexpr int kNumbers[] = {-1, 0, 20, 2, 3, 5, 6};
  return kNumbers[static_cast<int>(dtype)];
}

inline std::string tensor_desc(int element, const Shape& shape) {
  std::string desc = number_field(1, element);
  for (const int64_t size : shape) desc += number_field(2, size);
  return desc;
}

// A tensor as a parameter file holds it.
inline std::string record(const Tensor& tensor) {
  const std::string desc = tensor_desc(element_of(tensor.dtype()), tensor.shape());
  std::string bytes = std::string(16, '\0') + raw(static_cast<int32_t>(desc.size())) + desc;
  visit_plain(tensor.dtype(), [&]<class T>() {
    for (const T value : tensor.values<T>()) bytes += raw(value);
  });
  return bytes;
}

class Writer {
 public:
  Writer() {
    for (const auto& [name, kind] : {std::pair{"feed", 9}, {"fetch", 10}}) {
      add_variable(name, number_field(1, kind), true);
    }
  }

  Writer& declare(const std::string& name, int element, const Shape& shape, bool saved = false) {
    const std::string dense = bytes_field(1, tensor_desc(element, shape));
    return add_variable(name, number_field(1, 7) + bytes_field(3, dense), saved);
  }
  Writer& parameter(const std::string& name, const Tensor& value) {
    records[name] = record(value);
    return declare(name, element_of(value.dtype()), value.shape(), true);
  }
  Writer& feed(const std::string& name, const Type& type, int column = 0) {
    declare(name, element_of(type.dtype()), type.shape());
    return op("feed", {{"X", "feed"}}, {{"Out", name}}, {{"col", column}});
  }
  Writer& fetch(const std::string& name, int column = 0) {
    return op("fetch", {{"X", name}}, {{"Out", "fetch"}}, {{"col", column}});
  }
  Writer& op(const std::string& type, const Slots& inputs, const Slots& outputs,
             const Settings& settings = {}) {
    std::string desc = slot_fields(1, inputs) + slot_fields(2, outputs) + bytes_field(3, type);
    for (const auto& [name, setting] : settings) {
      desc += bytes_field(4, bytes_field(1, name) + setting.fields);
    }
    blocks_.back() += bytes_field(4, desc);
    return *this;
  }
  // What follows goes into a block for control flow.
  Writer& next_block() {
    blocks_.push_back(number_field(1, std::ssize(blocks_)) + number_field(2, 0));
    return *this;
  }

  std::string program() const {
    std::string bytes;
    for (const std::string& block : blocks_) bytes += bytes_field(1, block);
    return bytes + bytes_field(4, number_field(1, version));
  }
  std::string combined() const {
    std::string bytes;
    for (const auto& [name, saved] : records) bytes += saved;
    return bytes;
  }

  int64_t version = 0;
  // Each parameter's own file.
  std::map<std::string, std::string> records;

 private:
  Writer& add_variable(const std::string& name, const std::string& type, bool saved) {
    blocks_.back() += bytes_field(
        3, bytes_field(1, name) + bytes_field(2, type) + number_field(3, saved ? 1 : 0));
    return *this;
  }

  // An empty name leaves its slot empty.
  static std::string slot_fields(int id, const Slots& slots) {
    std::map<std::string, std::string> names;
    for (const auto& [slot, name] : slots) names[slot] += name.empty() ? "" : bytes_field(2, name);
    std::string fields;
    for (const auto& [slot, list] : names) fields += bytes_field(id, bytes_field(1, slot) + list);
    return fields;
  }

  std::vector<std::string> blocks_{number_field(1, 0) + number_field(2, -1)};
};

}  // namespace sluice::fluid_file
