#include "program/weights.h"

#include "base/fail.h"
#include "base/function_ref.h"
#include "base/hash.h"
#include "base/limits.h"
#include "base/text.h"
#include "io/mapped_file.h"
#include "io/safetensors.h"
#include "io/utf8.h"
#include "program/codec.h"
#include "program/descs.h"
#include "tensor/body.h"
#include "tensor/constant.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

constexpr size_t kLeastHeldBytes = 1 << 14;

void for_each_tensor(google::protobuf::Message& message,
                     FunctionRef<void(proto::TensorDesc&)> visit) {
  if (auto* tensor = dynamic_cast<proto::TensorDesc*>(&message)) return visit(*tensor);
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const auto* field : fields) {
    if (field->message_type() == nullptr || field->is_map()) continue;
    if (!field->is_repeated()) for_each_tensor(*reflection.MutableMessage(&message, field), visit);
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i) {
      for_each_tensor(*reflection.MutableRepeatedMessage(&message, field, i), visit);
    }
  }
}

}  // namespace

bool is_worth_holding(const Tensor& tensor) {
  return is_number(tensor.dtype()) && byte_count(tensor) >= kLeastHeldBytes;
}

proto::TensorDesc hold(const Tensor& tensor, HeldWeights& weights) {
  const uint64_t of_type = xxh64(to_string(Type(tensor.dtype(), tensor.shape())));
  const auto [high, low] = hash128({elements<char>(tensor), byte_count(tensor)}, of_type);
  release_pages(tensor);
  proto::TensorDesc desc;
  desc.set_dtype(static_cast<proto::DType>(tensor.dtype()));
  desc.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
  desc.set_weights(fmt::format("{:016x}{:016x}", high, low));
  weights.emplace(desc.weights(), tensor);
  return desc;
}

Tensor held_tensor(const proto::TensorDesc& desc, const HeldWeights& weights) {
  const Type type = checked_type(desc);
  const auto found = weights.find(desc.weights());
  if (found == weights.end()) {
    fail("its values are in a weights file, so the program must be loaded from its own file");
  }
  const Type stored(found->second.dtype(), found->second.shape());
  if (stored != type) {
    fail("it is {}, but {} in the weights file", to_string(type), to_string(stored));
  }
  return found->second;
}

void save_with_weights(proto::ProgramDesc desc, const HeldWeights& weights,
                       const std::filesystem::path& file, Program::Format format) {
  constexpr size_t kCacheLine = 64;
  HeldWeights used;
  for_each_tensor(desc, [&](proto::TensorDesc& stored) {
    if (!stored.weights().empty()) used.emplace(stored.weights(), held_tensor(stored, weights));
    if (stored.raw().size() < kLeastHeldBytes) return;
    const Tensor tensor = from_desc(stored);
    if (is_worth_holding(tensor)) stored = hold(tensor, used);
  });
  if (used.empty()) return write_file(file, encode(desc, format));
  const std::filesystem::path beside = file.string() + ".weights";
  if (!is_utf8(beside.filename().string())) fail("{}: the name is not UTF-8", file.string());
  desc.set_weights_file(beside.filename().string());
  AtomicFile program(file);
  program.write(encode(desc, format));
  OutputFile output(beside);
  write_safetensors(output, {used.begin(), used.end()}, kCacheLine);
  output.commit();
  program.commit();
}

void move_weights_in(proto::ProgramDesc& desc, const HeldWeights& weights) {
  size_t bytes = desc.ByteSizeLong();
  for_each_tensor(desc, [&](const proto::TensorDesc& stored) {
    if (!stored.weights().empty()) bytes += byte_count(held_tensor(stored, weights));
  });
  if (bytes > limits::kProgramBytes) {
    fail("with its weights inside, the program is larger than the limit of {} MiB",
         limits::kProgramBytes >> 20);
  }
  for_each_tensor(desc, [&](proto::TensorDesc& stored) {
    if (!stored.weights().empty()) stored = to_desc(held_tensor(stored, weights));
  });
}

HeldWeights map_weights(proto::ProgramDesc& desc, const std::filesystem::path& program) {
  const std::filesystem::path file = file_beside(program, desc.weights_file());
  const MappedFile mapped(file);
  InputFile input(file.string(), open_to_read(file));
  HeldWeights weights = SafetensorsReader(input).map_numbers(mapped);
  for_each_tensor(desc, [&](const proto::TensorDesc& stored) {
    if (stored.weights().empty() || weights.contains(stored.weights())) return;
    fail<InvalidInput>("{}: these are not the weights of {}: the tensor {} is missing",
                       file.string(), program.string(), quote(stored.weights()));
  });
  return weights;
}

}  // namespace sluice
