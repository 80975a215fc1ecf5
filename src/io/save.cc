#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "io/array.h"
#include "io/csv/writer.h"
#include "io/formats.h"
#include "io/npz.h"
#include "io/safetensors.h"
#include "tensor/narrow.h"

namespace sluice {
namespace {

void save_in_format(const std::filesystem::path& file, NamedTensors tensors, bool is_group) {
  check_storable(file, DType::kBool, is_group);
  std::set<std::string_view> names;
  for (const auto& [name, tensor] : tensors) {
    check_storable(file, Type(tensor.dtype(), tensor.shape()), is_group);
    if (!names.insert(name).second)
      fail("{}: two tensors are named {}", file.string(), quote(name));
  }
  const FileFormat format = *format_by_name(file);
  if (format == FileFormat::kNpy || format == FileFormat::kNpz) {
    for (auto& [name, tensor] : tensors) {
      if (tensor.dtype() == DType::kBFloat16) tensor = widened(std::move(tensor));
    }
  }
  OutputFile output(file);
  try {
    if (format == FileFormat::kNpy) {
      write_npy([&](std::string_view bytes) { output.write(bytes); }, tensors[0].second);
    }
    if (format == FileFormat::kNpz) write_npz(output, tensors);
    if (format == FileFormat::kSafetensors) write_safetensors(output, tensors);
    if (format == FileFormat::kCsv) {
      // Numbers without a header suit every reader; text or an empty tensor can be read back only
      // with a header.
      const bool header =
          is_group || tensors[0].second.dtype() == DType::kString || tensors[0].second.count() == 0;
      csv::write_table(output, tensors, content_extension(file) == ".tsv" ? '\t' : ',', header);
    }
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(file.string() + ": ")) throw;
    fail("{}: {}", file.string(), error.what());
  }
  output.commit();
}

}  // namespace

void check_storable(const std::filesystem::path& file, const Type& type, bool in_group) {
  const std::optional<FileFormat> format = format_by_name(file);
  if (!format || format == FileFormat::kIdx || format == FileFormat::kImage) {
    fail("{}: the name must end in .npy, .npz, .safetensors, .csv or .tsv, with or without .gz",
         file.string());
  }
  if (!type.is_tensor()) fail("{}: a file cannot hold {}", file.string(), to_string(type));
  if (format == FileFormat::kNpy && in_group) {
    fail("{}: a .npy file holds one tensor; use .safetensors or .npz for several", file.string());
  }
  if (format == FileFormat::kCsv && type.shape().rank() > 2) {
    fail("{}: CSV holds at most 2 dimensions, not {}", file.string(), to_string(type));
  }
}

void save_tensor(const std::filesystem::path& file, const Tensor& tensor, const std::string& name) {
  save_in_format(file, {{name, tensor}}, false);
}

void save_group(const std::filesystem::path& file, const NamedTensors& tensors) {
  save_in_format(file, tensors, true);
}

}  // namespace sluice
