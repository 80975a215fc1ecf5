// sluice/file_ops.h.
#include "sluice/file_ops.h"

#include "building.h"
#include "errors.h"

namespace sluice::python {
namespace {

using ColumnsArg = const std::vector<std::pair<nb::any, DType>>&;
using CsvArg = const std::optional<CsvOptions>&;
using JitterArg = const std::variant<double, std::pair<double, double>>&;

std::vector<Columns> columns_of(const Var& path, ColumnsArg given) {
  std::vector<Columns> columns;
  columns.reserve(given.size());
  for (const auto& [names, dtype] : given)
    columns.push_back({names.is_none() ? Var() : variable(path.builder(), names), dtype});
  return columns;
}

std::optional<char> one_character(const std::optional<std::string>& text) {
  if (text && text->size() != 1)
    throw InvalidInput("a separator or a decimal mark is one ASCII character");
  return text ? std::optional(text->front()) : std::nullopt;
}

ColorJitterOptions::Range jitter_range(JitterArg given) {
  if (const auto* bounds = std::get_if<1>(&given)) return {bounds->first, bounds->second};
  return std::get<0>(given);
}

void bind_tables(nb::module_& ops) {
  const auto none = nb::none();
  using Flag = std::optional<bool>;
  using Character = const std::optional<std::string>&;
  nb::class_<CsvOptions>(ops, "CsvOptions",
                         "How to read a CSV file. Options left as None are detected from the file.")
      .def(
          "__init__",
          [](CsvOptions* self, Flag header, Character separator, Character decimal,
             int64_t skip_lines, bool missing_as_nan, Flag quotes, Flag aligned) {
            new (self) CsvOptions{header,     one_character(separator), one_character(decimal),
                                  skip_lines, missing_as_nan,           quotes,
                                  aligned};
          },
          nb::kw_only(), "header"_a = none, "separator"_a = none, "decimal"_a = none,
          "skip_lines"_a = 0, "missing_as_nan"_a = false, "quotes"_a = none, "aligned"_a = none);
  ops.def(
      "load",
      [](const Var& path, const Type& type, const std::vector<std::string>& names, CsvArg csv) {
        return load(path, type, names, csv.value_or(CsvOptions()), here());
      },
      "path"_a, "type"_a, nb::kw_only(), "names"_a = nb::tuple(), "csv"_a = none,
      "Reads a .npy, .npz, safetensors, CSV, IDX or image file as the program runs. `names` picks "
      "a\ntensor or columns.");
  ops.def(
      "save", [](const Var& path, const Var& tensor) { save(path, tensor, here()); }, "path"_a,
      "tensor"_a,
      "Writes the tensor to a file as the program runs. The extension selects the format.");
  ops.def(
      "load_csv",
      [](const Var& path, ColumnsArg columns, CsvArg csv) {
        return unpacked(
            load_csv(path, columns_of(path, columns), csv.value_or(CsvOptions()), here()));
      },
      "path"_a, "columns"_a, nb::kw_only(), "csv"_a = none,
      "Reads a CSV file, and returns a tensor for each (names, dtype) pair in `columns`. One name\n"
      "or position gives a vector, a list of them gives a matrix, and None gives the whole table.");
  ops.def(
      "csv_batches",
      [](const Var& path, ColumnsArg columns, const Operand& rows, CsvArg csv) {
        return PyStream(
            csv_batches(path, columns_of(path, columns), rows, csv.value_or(CsvOptions()), here()),
            path.builder());
      },
      "path"_a, "columns"_a, "rows"_a, nb::kw_only(), "csv"_a = none,
      "Like load_csv(), but returns a stream of `rows` rows at a time, in bounded memory.");
  ops.def(
      "npy_batches",
      [](const Var& path, const Type& type, const Operand& rows) {
        return PyStream(npy_batches(path, type, rows, here()), path.builder());
      },
      "path"_a, "type"_a, "rows"_a,
      "Returns a stream of batches from a .npy or IDX file. `type` is the type of a batch, so its\n"
      "first size is -1.");
}

void bind_folders(nb::module_& ops) {
  ops.def(
      "join_path",
      [](const Var& folder, std::string_view name) { return join_path(folder, name, here()); },
      "folder"_a, "name"_a, "Returns the path of the file `name` in `folder`.");
  ops.def(
      "list_folder",
      [](const Var& folder, const std::vector<std::string>& extensions, bool recursive) {
        return list_folder(folder, {extensions, recursive}, here());
      },
      "folder"_a, nb::kw_only(), "extensions"_a = nb::tuple(), "recursive"_a = false,
      "Returns the sorted paths of a folder's files, except hidden ones.");
  ops.def(
      "folder_name", [](const Var& paths) { return folder_name(paths, here()); }, "paths"_a,
      "Returns the name of each path's parent folder.");
  ops.def(
      "top_folder",
      [](const Var& paths, const Var& root) { return top_folder(paths, root, here()); }, "paths"_a,
      "root"_a,
      "Returns each path's first folder below `root`: \"cat\" for \"ROOT/cat/day/1.png\".");
  ops.def(
      "label_classes", [](const Var& labels) { return label_classes(labels, here()); }, "labels"_a,
      "Returns the distinct STRING labels, sorted.");
  ops.def(
      "encode_labels",
      [](const Var& labels, const Var& classes) { return encode_labels(labels, classes, here()); },
      "labels"_a, "classes"_a, "Returns the index of each label in `classes`.");
  ops.def(
      "decode_labels",
      [](const Var& numbers, const Var& classes) {
        return decode_labels(numbers, classes, here());
      },
      "numbers"_a, "classes"_a, "Returns the label in `classes` at each index in `numbers`.");
}

void bind_images(nb::module_& ops) {
  using Bounds = std::pair<double, double>;
  const ResizedCropOptions crop;
  ops.def(
      "load_image",
      [](const Var& path, int channels, bool upright) {
        return load_image(path, {channels, upright}, here());
      },
      "path"_a, "channels"_a = 3, nb::kw_only(), "upright"_a = false,
      "Reads a PNG, JPEG, WebP, GIF or BMP file as UINT8[height, width, channels]. `upright`\n"
      "applies the EXIF orientation.");
  ops.def("resize_image", resize_image, "image"_a, "height"_a, "width"_a,
          "Resizes an image by linear interpolation, with antialiasing when it shrinks.");
  ops.def("crop_image", crop_image, "image"_a, "top"_a, "left"_a, "height"_a, "width"_a,
          "Returns a rectangle cut from the image.");
  ops.def("flip_image", flip_image, "image"_a, "when"_a = true,
          "Mirrors the image horizontally if `when` is true.");
  ops.def(
      "random_resized_crop",
      [](const Var& image, const Operand& height, const Operand& width, Bounds scale, Bounds ratio,
         const std::string& mode) {
        return random_resized_crop(image, height, width, {scale, ratio, mode});
      },
      "image"_a, "height"_a, "width"_a, nb::kw_only(), "scale"_a = crop.scale,
      "ratio"_a = crop.ratio, "mode"_a = crop.mode,
      "Crops at random and resizes, as torchvision's RandomResizedCrop, with channels last.");
  ops.def(
      "color_jitter",
      [](const Var& image, JitterArg brightness, JitterArg contrast, JitterArg saturation,
         JitterArg hue) {
        return color_jitter(image,
                            {jitter_range(brightness), jitter_range(contrast),
                             jitter_range(saturation), jitter_range(hue)},
                            here());
      },
      "image"_a, nb::kw_only(), "brightness"_a = 0.0, "contrast"_a = 0.0, "saturation"_a = 0.0,
      "hue"_a = 0.0, "Changes colors at random, as torchvision's ColorJitter, with channels last.");
  ops.def(
      "normalize_image",
      [](const Var& image, const std::vector<double>& mean, const std::vector<double>& deviation) {
        return normalize_image(image, mean, deviation, here());
      },
      "image"_a, "mean"_a, "deviation"_a,
      "Returns (image - mean) / deviation. A UINT8 image first becomes FLOAT32 from 0 to 1.");
}

}  // namespace

void bind_file_ops(nb::module_& ops) {
  bind_tables(ops);
  bind_folders(ops);
  bind_images(ops);
}

}  // namespace sluice::python
