// A model's file, and the tensors and types that it stores.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <unordered_map>

#include "io/mapped_file.h"
#include "sluice/own/onnx.pb.h"
#include "sluice/tensor.h"

namespace sluice::onnx {

template <class T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

// The newest version of the standard ops that is understood.
inline constexpr int64_t kNewestOpset = 26;

// Both throw Unsupported for what sluice lacks.
DType dtype_of(int64_t element_type);
Type type_of(const wire::Type& type);

// Normalizes a domain's name: the standard ops' domain becomes empty.
std::string_view domain_of(const std::string& spelling);

// Methods throw Error with only the cause.
class Model {
 public:
  // Tensors in external files lie beside `file`; without one, they are refused.
  Model(std::string_view bytes, std::optional<std::filesystem::path> file);

  const wire::Model& proto() const { return *proto_; }
  const wire::Graph& graph() const { return proto_->graph(); }
  // The model's own function that the node calls, or null.
  const wire::Function* function_of(const wire::Node& node) const;

  // The tensors share the model's memory or map an external file, and may outlive the model.
  Tensor tensor(const wire::Tensor& stored) const;
  Tensor tensor(const wire::SparseTensor& stored) const;

 private:
  Tensor read(const wire::Tensor& stored) const;
  Tensor read_external(const wire::Tensor& stored, const Type& type) const;

  std::shared_ptr<wire::Model> proto_;
  std::optional<std::filesystem::path> file_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const wire::Function*>
      functions_;
  mutable std::unordered_map<const wire::Tensor*, Tensor> tensors_;
  mutable std::map<std::filesystem::path, MappedFile> files_;
};

}  // namespace sluice::onnx
