#include "onnx/model.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "base/memory.h"
#include "base/text.h"
#include "onnx/unsupported.h"
#include "tensor/body.h"
#include "tensor/dtype.h"

namespace sluice::onnx {
namespace {

namespace fs = std::filesystem;

struct ModelOwner final : detail::Object {
  explicit ModelOwner(std::shared_ptr<const wire::Model> model) : model(std::move(model)) {}

  std::shared_ptr<const wire::Model> model;
};

struct ElementType {
  std::string_view name;
  std::optional<DType> dtype;
};

// By ONNX's numbers, from 1.
constexpr auto kElementTypes = std::to_array<ElementType>({
    {"FLOAT", DType::kFloat32},
    {"UINT8", DType::kUint8},
    {"INT8", DType::kInt8},
    {"UINT16"},
    {"INT16"},
    {"INT32", DType::kInt32},
    {"INT64", DType::kInt64},
    {"STRING", DType::kString},
    {"BOOL", DType::kBool},
    {"FLOAT16", DType::kFloat16},
    {"DOUBLE", DType::kFloat64},
    {"UINT32"},
    {"UINT64"},
    {"COMPLEX64"},
    {"COMPLEX128"},
    {"BFLOAT16", DType::kBFloat16},
    {"FLOAT8E4M3FN"},
    {"FLOAT8E4M3FNUZ"},
    {"FLOAT8E5M2"},
    {"FLOAT8E5M2FNUZ"},
    {"UINT4"},
    {"INT4"},
    {"FLOAT4E2M1"},
    {"FLOAT8E8M0"},
    {"UINT2"},
    {"INT2"},
});

template <class T>
const auto& listed_elements(const wire::Tensor& stored) {
  if constexpr (std::same_as<T, std::string>) {
    return stored.string_data();
  } else if constexpr (std::same_as<T, float>) {
    return stored.float_data();
  } else if constexpr (std::same_as<T, double>) {
    return stored.double_data();
  } else if constexpr (std::same_as<T, int64_t>) {
    return stored.int64_data();
  } else {
    return stored.int32_data();
  }
}

template <class T>
Tensor from_list(const wire::Tensor& stored, const Shape& shape) {
  const auto& listed = listed_elements<T>(stored);
  if (listed.size() != shape.count()) {
    fail("it has {} for the shape {}", counted(listed.size(), "value"), to_string(shape));
  }
  Tensor tensor = uninitialized(kDTypeOf<T>, shape);
  std::transform(listed.begin(), listed.end(), writable_elements<T>(tensor), [](const auto& one) {
    if constexpr (NarrowFloat<T>) {
      return std::bit_cast<T>(static_cast<uint16_t>(one));
    } else {
      return static_cast<T>(one);
    }
  });
  return tensor;
}

int64_t byte_number(const wire::Entry& entry) {
  const std::string& text = entry.value();
  int64_t number = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < 0) {
    fail("its {} is {}, which is no number of bytes", entry.key(), quote(text));
  }
  return number;
}

}  // namespace

DType dtype_of(int64_t element_type) {
  if (element_type < 1) fail("a tensor has no element type");
  if (element_type > std::ssize(kElementTypes)) {
    unsupported("tensors of the element type {}", element_type);
  }
  const ElementType& type = kElementTypes[element_type - 1];
  if (!type.dtype) unsupported("tensors of {}", type.name);
  return *type.dtype;
}

Type type_of(const wire::Type& type) {
  if (type.has_sequence_type()) {
    const Type item = type_of(type.sequence_type().elem_type());
    if (!item.is_tensor()) unsupported("sequences of sequences");
    return Type::list(item);
  }
  if (type.has_map_type()) unsupported("maps");
  if (type.has_optional_type()) unsupported("inputs that are optionals");
  if (type.has_sparse_tensor_type()) unsupported("inputs that are sparse tensors");
  const DType dtype = dtype_of(type.tensor_type().elem_type());
  Shape shape;
  for (const wire::Type::Dimension& size : type.tensor_type().shape().dim()) {
    shape.push_back(size.has_dim_value() ? std::max<int64_t>(size.dim_value(), -1) : -1);
  }
  return {dtype, shape};
}

std::string_view domain_of(const std::string& spelling) {
  return spelling == "ai.onnx" ? std::string_view() : spelling;
}

Model::Model(std::string_view bytes, std::optional<fs::path> file)
    : proto_(std::make_shared<wire::Model>()), file_(std::move(file)) {
  if (bytes.empty()) fail("the file is empty");
  if (bytes.size() > 8 && bytes.substr(4, 4) == "ORTM") {
    fail("it is in ONNX Runtime's own format; import the .onnx file that it was made from");
  }
  if (!proto_->ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    fail("it is not an ONNX model, or it is damaged or cut short");
  }
  if (!proto_->has_graph()) fail("it is not an ONNX model, or it is cut short: it has no graph");
  if (proto_->opset_import().empty()) fail("it names no opset, so it may be cut short");
  for (const wire::Function& function : proto_->functions()) {
    functions_[{domain_of(function.domain()), function.name(), function.overload()}] = &function;
  }
}

const wire::Function* Model::function_of(const wire::Node& node) const {
  const auto found = functions_.find({domain_of(node.domain()), node.op_type(), node.overload()});
  return found == functions_.end() ? nullptr : found->second;
}

Tensor Model::tensor(const wire::Tensor& stored) const {
  Tensor& known = tensors_[&stored];
  try {
    if (!known.has_value()) known = read(stored);
  } catch (const Unsupported&) {
    throw;
  } catch (const Error& error) {
    if (is_out_of_memory(error)) throw;
    fail("the tensor {}: {}", quote(stored.name()), error.what());
  }
  return known;
}

Tensor Model::read(const wire::Tensor& stored) const {
  const Type type(dtype_of(stored.data_type()),
                  Shape(std::span(stored.dims().data(), stored.dims().size())));
  const size_t bytes = checked_bytes(type.dtype(), type.shape());
  const bool is_external = stored.data_location() == 1;
  if (!is_external && stored.raw_data().empty()) {
    return visit_any(type.dtype(), [&]<class T>() { return from_list<T>(stored, type.shape()); });
  }
  if (!is_plain(type.dtype())) fail("strings cannot be stored as raw bytes");
  if (is_external) return read_external(stored, type);
  if (stored.raw_data().size() != bytes) {
    fail("{} needs {}, not {}", to_string(type), counted(bytes, "byte"), stored.raw_data().size());
  }
  return tensor_over(stored.raw_data(), type,
                     detail::Ref<detail::Object>::adopt(new ModelOwner(proto_)));
}

Tensor Model::read_external(const wire::Tensor& stored, const Type& type) const {
  const auto bytes = static_cast<int64_t>(checked_bytes(type.dtype(), type.shape()));
  std::string location;
  int64_t offset = 0, length = bytes;
  for (const wire::Entry& entry : stored.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = byte_number(entry);
    if (entry.key() == "length") length = byte_number(entry);
  }
  if (length != bytes) fail("{} needs {}, not {}", to_string(type), counted(bytes, "byte"), length);
  if (!file_) fail("it is in the file {}, but the model has no folder", quote(location));
  const fs::path file = file_beside(*file_, location);
  return files_.try_emplace(file, file).first->second.tensor(offset, type);
}

Tensor Model::tensor(const wire::SparseTensor& stored) const {
  const Tensor values = tensor(stored.values()), indices = tensor(stored.indices());
  const Shape shape(std::span(stored.dims().data(), stored.dims().size()));
  const int64_t width = indices.shape().rank() == 2 ? shape.rank() : 1;
  if (indices.dtype() != DType::kInt64 || indices.count() != values.count() * width) {
    fail("the sparse tensor {} lacks an INT64 index for each value", quote(stored.values().name()));
  }
  Tensor dense = Tensor::zeros(values.dtype(), shape);
  visit_any(values.dtype(), [&]<class T>() {
    for (int64_t i = 0; i < values.count(); ++i) {
      int64_t place = 0;
      for (int axis = 0; axis < width; ++axis) {
        const int64_t index = elements<int64_t>(indices)[i * width + axis];
        const int64_t size = width == 1 ? dense.count() : shape[axis];
        if (index < 0 || index >= size) {
          fail("the sparse tensor {} has an index out of range", quote(stored.values().name()));
        }
        place = place * size + index;
      }
      writable_elements<T>(dense)[place] = elements<T>(values)[i];
    }
  });
  return dense;
}

}  // namespace sluice::onnx
