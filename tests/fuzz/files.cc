// Data files: whatever a reader accepts, it reads the same in pieces, and again once it is saved.
#include <algorithm>
#include <optional>

#include "base/memory.h"
#include "fuzz/targets.h"
#include "io/array.h"
#include "io/csv/reader.h"
#include "io/formats.h"
#include "io/image.h"
#include "support/scratch.h"
#include "tensor/body.h"
#include "tensor/narrow.h"

namespace sluice::fuzz {
namespace {

const Scratch& data_folder() {
  static const Scratch kFolder;
  return kFolder;
}

template <class Read>
auto unless_refused(const std::string& file, Read read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const InvalidInput& error) {
    const std::string_view message = error.what();
    require(message.starts_with(file + ": "), "a refusal names the file");
    require(message.find_first_of("\r\n") == message.npos, "a refusal is one line");
    return {};
  }
}

// Unlike ==, this takes a NaN for itself.
bool identical(const Tensor& a, const Tensor& b) {
  if (a.dtype() == DType::kString) return a == b;
  return a.dtype() == b.dtype() && a.shape() == b.shape() && bytes_of(a) == bytes_of(b);
}

void check_rows(const Tensor& whole, int64_t first, const Tensor& rows) {
  Shape shape = whole.shape();
  const int64_t row_size = whole.count() / std::max<int64_t>(shape[0], 1);
  shape[0] = rows.shape()[0];
  require(identical(view(whole, shape, first * row_size), rows), "rows read the same in pieces");
}

void check_array(const std::string& file) {
  const std::optional<Tensor> whole = unless_refused(file, [&] { return load_tensor(file); });
  unless_refused(file, [&] {
    ArrayReader reader{InputFile(file)};
    reader.skip_to_row(1);
    const Tensor rows = reader.read_rows(2);
    if (whole) check_rows(*whole, 1, widened(rows));
    return rows;
  });
  if (!whole) return;
  for (const DType dtype : {DType::kUint8, DType::kInt64, DType::kFloat32, DType::kFloat16}) {
    unless_refused(file, [&] { return load_tensor(file, {.type = Type(dtype, whole->shape())}); });
  }
  if (whole->dtype() == DType::kString) return;  // NumPy's bytes need not be Unicode.
  const std::string copy = data_folder() / "copy.npy";
  save_tensor(copy, *whole);
  require(identical(load_tensor(copy), *whole), "a saved array loads unchanged");
}

void check_last_pixel(const std::string& file, std::string_view bytes, bool loads) {
  const Type gray(DType::kUint8, {-1, -1});
  std::optional<CheckedImage> checked;
  try {
    checked = CheckedImage::check(bytes, gray, false);
  } catch (const Error& error) {
    if (is_out_of_memory(error)) throw;
    require(!loads, "checking refuses no image that loads");
  }
  if (!checked) return;
  require(loads, "a checked image loads");
  const Tensor whole = load_tensor(file, {gray});
  const ImagePart part = checked->decode({whole.shape()[0] - 1, whole.shape()[1] - 1, 1, 1});
  require(part.pixels.values<uint8_t>().back() == whole.values<uint8_t>().back(),
          "a part has the pixels of the whole");
}

void check_group(const std::string& file) {
  unless_refused(file, [&] { return load_tensor(file, {.names = {"b"}}); });
  std::optional<NamedTensors> group = unless_refused(file, [&] { return load_group(file); });
  if (!group) return;
  const std::string extension = std::filesystem::path(file).extension();
  if (extension == ".npz") {  // NumPy's bytes need not be Unicode.
    std::erase_if(*group, [](const auto& named) { return named.second.dtype() == DType::kString; });
  }
  const std::string copy = data_folder() / ("copy" + extension);
  save_group(copy, *group);
  auto same = [](const auto& a, const auto& b) {
    return a.first == b.first && identical(a.second, b.second);
  };
  require(std::ranges::equal(load_group(copy), *group, same), "a saved group loads unchanged");
}

void check_table(const std::string& file, const csv::Selection& columns,
                 const CsvOptions& options) {
  constexpr int64_t kAll = csv::kAllRows;
  const std::optional<Tensor> whole = unless_refused(
      file, [&] { return csv::Reader(InputFile(file), options).read({&columns, 1}, kAll)[0]; });
  if (!whole) return;
  csv::Reader first(InputFile(file), options);
  const Tensor top = first.read({&columns, 1}, 1)[0];
  check_rows(*whole, 0, top);
  const Tensor rest = csv::Reader(InputFile(file), first.state()).read({&columns, 1}, kAll)[0];
  require(top.count() + rest.count() == whole->count(), "a reopened reader loses no row");
  check_rows(*whole, top.shape()[0], rest);
}

}  // namespace

void fuzz_npy(std::string_view bytes) { check_array(data_folder().write("input.npy", bytes)); }

void fuzz_idx(std::string_view bytes) { check_array(data_folder().write("input.idx", bytes)); }

void fuzz_csv(std::string_view bytes) {
  const std::string file = data_folder().write("input.csv", bytes);
  check_table(file, {.dtype = DType::kFloat64}, {.missing_as_nan = true});
  check_table(file, {.dtype = DType::kString}, {.header = true, .skip_lines = 1});
  check_table(file, {.names = {{"b", "a"}}, .dtype = DType::kInt32}, {});
  check_table(file, {.dtype = DType::kString, .dropped = {-1}}, {.quotes = false, .aligned = true});
  const Member members[] = {{"a", Type(DType::kBool, {-1})},
                            {"b", Type(DType::kFloat32, {-1, -1})}};
  unless_refused(file, [&] { return read_members(InputFile(file), members, "group", {}); });
}

void fuzz_safetensors(std::string_view bytes) {
  check_group(data_folder().write("input.safetensors", bytes));
}

void fuzz_npz(std::string_view bytes) { check_group(data_folder().write("input.npz", bytes)); }

void fuzz_image(std::string_view bytes) try {
  // A few bytes can describe millions of pixels, and decoding those would take nearly all the time.
  const auto small = detail::Ref<MemoryBudget>::make(1 << 20);
  const UnderBudget counted(small.get());
  const std::string file = data_folder().write("input.png", bytes);
  const std::optional<Tensor> picture = unless_refused(file, [&] { return load_tensor(file); });
  check_last_pixel(file, bytes, picture.has_value());
  if (!picture) return;
  require(load_tensor(file) == *picture, "every pixel is set");
  const Shape sides{picture->shape()[0], picture->shape()[1]};
  require(load_tensor(file, {Type(DType::kInt32, {-1, -1})}).shape() == sides,
          "a mask has the size of its picture");
  const auto upright = unless_refused(file, [&] { return load_tensor(file, {.upright = true}); });
  require(!upright || upright->count() == picture->count(), "turning an image loses no pixel");
} catch (const OutOfMemory&) {
  return;
}

}  // namespace sluice::fuzz
