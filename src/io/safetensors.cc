#include "io/safetensors.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <numeric>

#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"
#include "io/utf8.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

using Json = nlohmann::json;
using SafetensorsEntry = SafetensorsReader::Entry;

constexpr const char* kMetadataKey = "__metadata__";
constexpr std::string_view kStringsPrefix = "sluice.strings.";
constexpr int64_t kLengthBytes = 8;

const std::map<std::string, StoredType>& safetensors_types() {
  using enum StoredType::Kind;
  static const std::map<std::string, StoredType> kTypes = {
      {"BOOL", {kBool, 1}},    {"U8", {kUnsigned, 1}},     {"U16", {kUnsigned, 2}},
      {"U32", {kUnsigned, 4}}, {"U64", {kUnsigned, 8}},    {"I8", {kSigned, 1}},
      {"I16", {kSigned, 2}},   {"I32", {kSigned, 4}},      {"I64", {kSigned, 8}},
      {"F16", {kFloat, 2}},    {"BF16", {kBrainFloat, 2}}, {"F32", {kFloat, 4}},
      {"F64", {kFloat, 8}}};
  return kTypes;
}

std::vector<int64_t> counts_at(const Json& object, const char* key) {
  const Json& list = object.at(key);
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), [](const Json& item) {
        return item.is_number_unsigned() && item.get<int64_t>() >= 0;
      })) {
    fail("{} is not a list of whole numbers", key);
  }
  return list.get<std::vector<int64_t>>();
}

SafetensorsEntry tensor_entry(const Json& object) {
  const std::vector<int64_t> offsets = counts_at(object, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1] || offsets[1] > INT64_MAX / 2) {
    fail("data_offsets is not a range");
  }
  return {object.at("dtype").get<std::string>(), Shape(counts_at(object, "shape")), offsets[0],
          offsets[1]};
}

SafetensorsEntry strings_entry(const Json& text) {
  const Json object = Json::parse(text.get<std::string>());
  return {.strings = Tensor(Shape(counts_at(object, "shape")),
                            object.at("values").get<std::vector<std::string>>())};
}

// Checks the header before the JSON tree is built, since the tree would hide a repeated name and
// could nest without bound. A callback of Json::parse could do this too, but takes quadratic time.
class HeaderCheck final : public Json::json_sax_t {
 public:
  size_t names() const { return names_; }

  bool start_object(size_t /*size*/) override { return enter(); }
  bool start_array(size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(std::string& /*name*/) override {
    names_ += depth_ == 1;
    return true;
  }
  bool parse_error(size_t /*offset*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;  // Building the tree reports it.
  }
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(int64_t /*value*/) override { return true; }
  bool number_unsigned(uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(Json::binary_t& /*value*/) override { return true; }

 private:
  bool enter() {
    if (++depth_ > 4) fail("it nests too deeply");
    return true;
  }
  bool leave() {
    --depth_;
    return true;
  }

  int depth_ = 0;
  size_t names_ = 0;
};

Json sizes_of(const Tensor& tensor) {
  return std::vector<int64_t>(tensor.shape().begin(), tensor.shape().end());
}

}  // namespace

SafetensorsReader::SafetensorsReader(InputFile& input) : input_(input) {
  uint64_t length = 0;
  input.read(&length, kLengthBytes, "the header");
  if (length > limits::kFileHeaderBytes) {
    input.refuse_at(0, "not a safetensors file, or its header is past the limit");
  }
  const std::string text = input.read_string(static_cast<int64_t>(length), "the header");
  data_offset_ = input.offset();
  try {
    parse_header(text);
  } catch (const std::exception& error) {
    if (is_out_of_memory(error)) throw;
    const std::string_view cause = error.what();
    const size_t tag = cause.starts_with("[json") ? cause.find(' ') + 1 : 0;
    input.refuse_at(kLengthBytes, fmt::format("the header is damaged: {}", cause.substr(tag)));
  }
  std::vector<std::pair<int64_t, int64_t>> ranges;
  ranges.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) ranges.emplace_back(entry.begin, entry.end);
  std::ranges::sort(ranges);
  for (const auto& [begin, end] : ranges) {
    if (begin != data_bytes_) {
      input.refuse_at(data_offset_ + begin, "the header's tensors overlap or leave a gap");
    }
    data_bytes_ = end;
  }
  input.expect(data_bytes_, "the data");
}

std::vector<std::string> SafetensorsReader::names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& entry : entries_) names.push_back(entry.first);
  return names;
}

void SafetensorsReader::parse_header(const std::string& text) {
  HeaderCheck check;
  Json::sax_parse(text, &check);
  const Json header = Json::parse(text);
  if (!header.is_object()) fail("it is not a JSON object");
  if (check.names() != header.size()) fail("it names a tensor twice");
  for (const auto& [name, value] : header.items()) {
    if (name != kMetadataKey) entries_[name] = tensor_entry(value);
  }
  if (!header.contains(kMetadataKey)) return;
  for (const auto& [key, value] : header[kMetadataKey].items()) {
    if (key.starts_with(kStringsPrefix)) {
      entries_.emplace(key.substr(kStringsPrefix.size()), strings_entry(value));
    } else if (value.is_string()) {
      metadata_[key] = value.get<std::string>();
    }
  }
}

// safetensors' save_model() keeps a tied tensor once, and maps its other names to it in the
// metadata.
std::string SafetensorsReader::stored_name(const std::string& name) const {
  const auto tie = metadata_.find(name);
  const bool is_tied =
      tie != metadata_.end() && !entries_.contains(name) && entries_.contains(tie->second);
  return is_tied ? tie->second : name;
}

Tensor SafetensorsReader::read_entry(const std::string& name, const Entry& entry) {
  if (entry.strings.has_value()) return entry.strings;
  const auto type = safetensors_types().find(entry.dtype);
  if (type == safetensors_types().end()) {
    input_.refuse(
        fmt::format("{}: the dtype {} is not supported", quote(name), quote(entry.dtype)));
  }
  if (stored_bytes(input_, type->second, entry.shape) != entry.end - entry.begin) {
    input_.refuse_at(
        data_offset_ + entry.begin,
        fmt::format("{}: {} do not make {}{}", quote(name),
                    counted(entry.end - entry.begin, "byte"), entry.dtype, to_string(entry.shape)));
  }
  input_.seek(data_offset_ + entry.begin);
  return read_stored(input_, type->second, entry.shape);
}

std::vector<Tensor> SafetensorsReader::read_distinct(std::span<const std::string> names) {
  // Reads in file order, since a gzipped file cannot seek backwards.
  std::vector<std::tuple<int64_t, int64_t, size_t>> order;
  for (size_t i = 0; i < names.size(); ++i) {
    const Entry& entry = entries_.at(names[i]);
    order.emplace_back(entry.begin, entry.end, i);
  }
  std::ranges::sort(order);
  std::vector<Tensor> tensors(names.size());
  for (const auto& [begin, end, i] : order) tensors[i] = read_entry(names[i], entries_[names[i]]);
  input_.seek(data_offset_ + data_bytes_);
  input_.expect_end();
  return tensors;
}

std::map<std::string, Tensor> SafetensorsReader::map_numbers(const MappedFile& file) const {
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, entry] : entries_) {
    const auto type = safetensors_types().find(entry.dtype);
    if (type == safetensors_types().end()) continue;
    const std::optional<DType> dtype = type->second.dtype();
    if (dtype && is_number(*dtype) && StoredType::of(*dtype) == type->second &&
        stored_bytes(input_, type->second, entry.shape) == entry.end - entry.begin) {
      tensors[name] = file.tensor(data_offset_ + entry.begin, {*dtype, entry.shape});
    }
  }
  return tensors;
}

void write_safetensors(OutputFile& output, const NamedTensors& tensors, size_t alignment) {
  // The widest elements go first, which aligns every tensor for readers that map the file.
  NamedTensors sorted = tensors;
  std::ranges::stable_sort(sorted, std::greater(),
                           [](const auto& named) { return element_bytes(named.second.dtype()); });
  Json header = Json::object();
  size_t offset = 0;
  for (const auto& [name, tensor] : sorted) {
    if (name == kMetadataKey || !is_utf8(name)) fail("{} cannot name a tensor", quote(name));
    if (tensor.dtype() == DType::kString) {
      const std::span<const std::string> values = tensor.values<std::string>();
      if (!std::ranges::all_of(values, is_utf8)) fail("{} is not valid UTF-8", quote(name));
      const Json object = {{"shape", sizes_of(tensor)},
                           {"values", std::vector(values.begin(), values.end())}};
      header[kMetadataKey][std::string(kStringsPrefix) + name] = object.dump();
      continue;
    }
    const auto type = std::ranges::find(safetensors_types(), StoredType::of(tensor.dtype()),
                                        [](const auto& entry) { return entry.second; });
    const size_t begin = std::exchange(offset, offset + bytes_of(tensor).size());
    header[name] = {
        {"dtype", type->first}, {"shape", sizes_of(tensor)}, {"data_offsets", {begin, offset}}};
  }
  std::string text = header.dump();
  text.append(-(kLengthBytes + text.size()) % alignment, ' ');
  const uint64_t length = text.size();
  if (length > limits::kFileHeaderBytes) fail("the names and strings are too long for safetensors");
  output.write({reinterpret_cast<const char*>(&length), kLengthBytes});
  output.write(text);
  for (const auto& [name, tensor] : sorted) {
    if (tensor.dtype() != DType::kString) output.write(bytes_of(tensor));
  }
}

}  // namespace sluice
