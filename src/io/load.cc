#include <algorithm>
#include <map>

#include "base/limits.h"
#include "base/text.h"
#include "io/array.h"
#include "io/csv/reader.h"
#include "io/formats.h"
#include "io/group.h"
#include "io/image.h"
#include "io/npz.h"
#include "tensor/body.h"
#include "tensor/dtype.h"
#include "tensor/narrow.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

// A table has two dimensions, but a single column, row or cell can be read with a lower rank.
Tensor with_rank_of(const Tensor& matrix, const Type& type) {
  const bool is_line = matrix.shape()[0] == 1 || matrix.shape()[1] == 1;
  if (type.shape().rank() == 1 && is_line) return matrix.reshaped({matrix.count()});
  return type.is_scalar() && matrix.count() == 1 ? matrix.reshaped({}) : matrix;
}

Tensor read_csv_tensor(InputFile input, const LoadOptions& options, const std::string& variable) {
  const Type type = options.type.value_or(Type(DType::kFloat64, {-1, -1}));
  csv::Reader reader(std::move(input), options.csv);
  csv::Selection selection{.dtype = type.dtype(), .dropped = options.drop_positions};
  if (!options.names.empty()) {
    selection.names = options.names;
  } else if (!options.positions.empty()) {
    selection.positions = options.positions;
  } else if (selection.dropped.empty() && type.shape().rank() < 2 && !variable.empty() &&
             reader.mentions(variable)) {
    selection.names = {variable};
  }
  const Tensor matrix = reader.read({&selection, 1}, csv::kAllRows)[0];
  // Any line of words passes for a header, which would give an empty tensor.
  const bool may_want_text = type.dtype() == DType::kUint8 || type.dtype() == DType::kString;
  const bool has_columns = selection.names || matrix.shape()[1] > 1;
  const bool is_called_a_table =
      format_by_name(reader.input().name()) || options.csv.header || !options.names.empty();
  if (matrix.shape()[0] == 0 && !is_called_a_table && (may_want_text || !has_columns)) {
    reader.input().refuse(
        "this is one line of text, not a table; the kernel read_file gives a file's bytes, and "
        "the option header says whether the line names a column or is a row");
  }
  return conform(reader.input(), with_rank_of(matrix, type), type);
}

Tensor read_one_of_group(InputFile& input, const LoadOptions& options,
                         const std::string& variable) {
  const std::unique_ptr<GroupReader> reader = open_group(input);
  std::vector<std::string> names = options.names.empty() ? reader->names() : options.names;
  if (options.names.empty() && names.size() > 1 && !variable.empty()) names = {variable};
  if (names.size() != 1) {
    input.refuse(
        fmt::format("{} where one is asked for; name it", counted(std::ssize(names), "tensor")));
  }
  return read_named(input, *reader, names)[0];
}

Tensor read_image(InputFile& input, const LoadOptions& options) {
  const std::string bytes = input.read_rest(limits::kImageBytes);
  try {
    return decode_image(bytes, options.type, options.upright);
  } catch (const Error& error) {
    input.refuse_for(error);
  }
}

// The columns NAME.0, NAME.1 and so on, as a matrix is written; or else the one column NAME.
std::vector<std::string> member_columns(const Member& member, csv::Reader& reader) {
  std::vector<std::string> names;
  while (member.type.shape().rank() >= 2) {
    std::string name = fmt::format("{}.{}", member.name, names.size());
    if (!reader.has_column(name)) break;
    names.push_back(std::move(name));
  }
  return names.empty() ? std::vector{member.name} : names;
}

std::vector<Tensor> read_csv_members(InputFile input, std::span<const Member> members,
                                     const CsvOptions& options) {
  csv::Reader reader(std::move(input), options);
  std::vector<std::string> expected;
  for (const Member& member : members) {
    if (member.type.shape().rank() < 2) expected.push_back(member.name);
  }
  reader.layout({expected});
  std::vector<csv::Selection> selections;
  for (const Member& member : members) {
    selections.push_back({member_columns(member, reader), member.type.dtype()});
  }
  std::vector<Tensor> tensors = reader.read(selections, csv::kAllRows);
  for (size_t i = 0; i < members.size(); ++i) {
    const Type& type = members[i].type;
    tensors[i] =
        conform(reader.input(), with_rank_of(tensors[i], type), type, quote(members[i].name));
  }
  return tensors;
}

// A tensor that is within the limit on sizes as it is stored may be past it in a wider dtype.
Tensor widened_or_refused(const InputFile& input, Tensor tensor) {
  try {
    return widened(std::move(tensor));
  } catch (const Error& error) {
    input.refuse_for(error);
  }
}

NamedTensors read_whole_group(InputFile& input) {
  const std::unique_ptr<GroupReader> reader = open_group(input);
  const std::vector<std::string> names = reader->names();
  NamedTensors group;
  for (Tensor& tensor : reader->read_distinct(names))
    group.emplace_back(names[group.size()], std::move(tensor));
  return group;
}

}  // namespace

std::optional<FileFormat> format_by_name(const std::filesystem::path& file) {
  using enum FileFormat;
  static const std::map<std::string, FileFormat> kFormats = {
      {".npy", kNpy},    {".npz", kNpz},    {".idx", kIdx},   {".safetensors", kSafetensors},
      {".csv", kCsv},    {".tsv", kCsv},    {".png", kImage}, {".jpg", kImage},
      {".jpeg", kImage}, {".webp", kImage}, {".gif", kImage}, {".bmp", kImage}};
  const auto format = kFormats.find(content_extension(file));
  return format == kFormats.end() ? std::nullopt : std::optional(format->second);
}

FileFormat format_of(InputFile& input) {
  if (const std::optional<FileFormat> format = format_by_name(input.name())) return *format;
  const std::string_view start = input.peek(16);
  if (starts_like_safetensors(start)) return FileFormat::kSafetensors;
  if (start.starts_with(kNpyMagic)) return FileFormat::kNpy;
  if (starts_like_image(start)) return FileFormat::kImage;
  if (starts_like_zip(start)) return FileFormat::kNpz;
  if (starts_like_idx(start)) return FileFormat::kIdx;
  if (start.find('\0') == start.npos) return FileFormat::kCsv;
  input.refuse("not a .npy, .npz, safetensors, IDX, image or UTF-8 CSV file");
}

Tensor conform(const InputFile& input, const Tensor& tensor, const Type& type,
               std::string_view what) {
  const Type found(tensor.dtype(), tensor.shape());
  const bool convertible =
      found.dtype() == type.dtype() || (is_number(found.dtype()) && is_number(type.dtype()));
  if (!convertible || !compatible(Type(type.dtype(), found.shape()), type)) {
    input.refuse(
        fmt::format("{} holds {}, but {} is asked for", what, to_string(found), to_string(type)));
  }
  try {
    return found.dtype() == type.dtype() ? tensor : convert_exactly(tensor, type.dtype());
  } catch (const Error& error) {
    input.refuse_for(error, fmt::format("{} holds {}: ", what, to_string(found)));
  }
}

Tensor read_tensor(InputFile input, const LoadOptions& options, const std::string& variable) {
  if (options.type && !options.type->is_tensor()) {
    input.refuse("a file cannot hold " + to_string(*options.type));
  }
  auto as_asked = [&](const InputFile& source, const Tensor& tensor) {
    return options.type ? conform(source, tensor, *options.type)
                        : widened_or_refused(source, tensor);
  };
  if (!options.names.empty() + !options.positions.empty() + !options.drop_positions.empty() > 1) {
    input.refuse("choose columns in one way: by names, by positions, or by positions to drop");
  }
  const FileFormat format = format_of(input);
  if (format == FileFormat::kCsv) return read_csv_tensor(std::move(input), options, variable);
  if (picks_positions(options)) input.refuse("only CSV files have columns to choose by position");
  if (holds_a_group(format)) return as_asked(input, read_one_of_group(input, options, variable));
  if (!options.names.empty())
    input.refuse("only safetensors, .npz and CSV files have names to choose by");
  if (format == FileFormat::kImage) return as_asked(input, read_image(input, options));
  if (format == FileFormat::kIdx && !starts_like_idx(input.peek(4)))
    input.refuse_at(0, "not an IDX file");
  ArrayReader reader(std::move(input));
  return as_asked(reader.input(), reader.read_all());
}

std::vector<Tensor> read_members(InputFile input, std::span<const Member> members,
                                 const std::string& group, const CsvOptions& options) {
  const FileFormat format = format_of(input);
  if (format == FileFormat::kCsv) return read_csv_members(std::move(input), members, options);
  if (!holds_a_group(format)) input.refuse("a group needs a safetensors, .npz or CSV file");
  return read_group_members(input, *open_group(input), members, group);
}

Tensor load_tensor(const std::filesystem::path& file, const LoadOptions& options) {
  return read_tensor(InputFile(file), options);
}

NamedTensors load_group_as_stored(const std::filesystem::path& file) {
  InputFile input(file);
  return read_whole_group(input);
}

NamedTensors load_group(const std::filesystem::path& file) {
  InputFile input(file);
  NamedTensors group = read_whole_group(input);
  for (auto& [name, tensor] : group) tensor = widened_or_refused(input, std::move(tensor));
  return group;
}

}  // namespace sluice
