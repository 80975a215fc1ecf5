// Writes small ONNX models, field by field. It shares nothing with the importer, so a wrong field
// number there shows.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "sluice/tensor.h"
#include "support/wire.h"

namespace sluice::onnx_file {

using Ints = std::vector<int64_t>;
using Names = std::vector<std::string>;
using wire_bytes::bytes_field, wire_bytes::float_field, wire_bytes::number_field;

inline int element_of(DType dtype) {
  using enum DType;
  return std::map<DType, int>{{kFloat32, 1}, {kUint8, 2}, {kInt8, 3},     {kInt32, 6},
                              {kInt64, 7},   {kBool, 9},  {kFloat16, 10}, {kFloat64, 11}}
      .at(dtype);
}

inline std::string raw_bytes(const Tensor& tensor) {
  std::string bytes;
  const auto take = [&]<class... T>() {
    const auto append = [&](auto values) {
      bytes.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    };
    ((tensor.dtype() == kDTypeOf<T> ? append(tensor.values<T>()) : void()), ...);
  };
  take.operator()<bool, int8_t, int64_t, float>();
  return bytes;
}

// A tensor without its values.
inline std::string tensor_head(const std::string& name, const Type& type) {
  std::string fields = bytes_field(8, name) + number_field(2, element_of(type.dtype()));
  for (const int64_t size : type.shape()) fields += number_field(1, size);
  return fields;
}

inline std::string repeated(int id, const Names& names) {
  std::string fields;
  for (const std::string& name : names) fields += bytes_field(id, name);
  return fields;
}

class Graph;

// An attribute's kind and value.
struct Setting {
  Setting(int value) : fields(number_field(20, 2) + number_field(3, value)) {}
  Setting(double value) : fields(number_field(20, 1) + float_field(2, value)) {}
  Setting(const char* value) : fields(number_field(20, 3) + bytes_field(4, value)) {}
  Setting(const Ints& values) : fields(number_field(20, 7)) {
    for (const int64_t value : values) fields += number_field(8, value);
  }
  Setting(const Graph& graph);
  // In a function: the caller's attribute of that name.
  static Setting callers(const std::string& name) {
    Setting setting(0);
    setting.fields = bytes_field(21, name);
    return setting;
  }

  std::string fields;
};

using Settings = std::map<std::string, Setting>;

// An op of another domain is written "domain.Op".
inline std::string node(const std::string& op, const Names& inputs, const Names& outputs,
                        const Settings& settings = {}) {
  const size_t dot = op.rfind('.');
  std::string fields = repeated(1, inputs) + repeated(2, outputs);
  fields += bytes_field(4, op.substr(dot + 1));
  if (dot != std::string::npos) fields += bytes_field(7, op.substr(0, dot));
  for (const auto& [name, setting] : settings) {
    fields += bytes_field(5, bytes_field(1, name) + setting.fields);
  }
  return fields;
}

class Graph {
 public:
  // A size of -1 is free.
  Graph& input(const std::string& name, const Type& type) {
    std::string sizes;
    for (const int64_t size : type.shape()) {
      sizes += bytes_field(1, size < 0 ? bytes_field(2, "n") : number_field(1, size));
    }
    return typed_input(name, number_field(1, element_of(type.dtype())) + bytes_field(2, sizes));
  }
  Graph& input_without_shape(const std::string& name, int element) {
    return typed_input(name, number_field(1, element));
  }
  Graph& weight(const std::string& name, const Tensor& tensor) {
    return add(5, tensor_head(name, Type(tensor.dtype(), tensor.shape())) +
                      bytes_field(9, raw_bytes(tensor)));
  }
  Graph& integers(const std::string& name, const Ints& values) {
    return weight(name, Tensor({std::ssize(values)}, values));
  }
  Graph& external(const std::string& name, const Type& type,
                  const std::map<std::string, std::string>& entries) {
    std::string fields = tensor_head(name, type) + number_field(14, 1);
    for (const auto& [key, value] : entries) {
      fields += bytes_field(13, bytes_field(1, key) + bytes_field(2, value));
    }
    return add(5, fields);
  }
  Graph& op(const std::string& op, const Names& inputs, const Names& outputs,
            const Settings& settings = {}) {
    return add(1, node(op, inputs, outputs, settings));
  }
  Graph& output(const std::string& name) { return add(12, bytes_field(1, name)); }
  Graph& add(int id, const std::string& bytes) {
    fields += bytes_field(id, bytes);
    return *this;
  }

  std::string model(int opset = 17) const {
    return number_field(1, 8) + bytes_field(7, fields) + bytes_field(8, number_field(2, opset)) +
           bytes_field(8, bytes_field(1, "own") + number_field(2, 1));
  }

  std::string fields;

 private:
  Graph& typed_input(const std::string& name, const std::string& tensor_type) {
    return add(11, bytes_field(1, name) + bytes_field(2, bytes_field(1, tensor_type)));
  }
};

inline Setting::Setting(const Graph& graph)
    : fields(number_field(20, 5) + bytes_field(6, graph.fields)) {}

// The op "own.NAME", from "x" to "y". Append it to a model.
inline std::string function(const std::string& name, const Names& nodes) {
  return bytes_field(25, bytes_field(1, name) + bytes_field(10, "own") + bytes_field(4, "x") +
                             bytes_field(5, "y") + repeated(7, nodes));
}

}  // namespace sluice::onnx_file
