// Builder functions for files, images and labels; docs/files.md has the formats. A path is a STRING
// scalar. The files are touched when the program runs, and a bad one fails the run.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sluice/stream.h"
#include "sluice/tensor_files.h"

#pragma GCC visibility push(default)
namespace sluice {

Var join_path(const Var& folder, std::string_view name, Origin origin = {});

/// As load_tensor(): any format, with -1 in `type` for a size that may be anything. `names` picks a
/// tensor of a safetensors or .npz file, or columns of a CSV file.
Var load(const Var& path, const Type& type, const std::vector<std::string>& names = {},
         const CsvOptions& csv = {}, Origin origin = {});
/// The tensors of a safetensors or .npz file, which must have just the names, dtypes and shapes of
/// `like`.
std::vector<Var> load_like(const Var& path, const NamedVars& like, Origin origin = {});
/// As save_tensor() and save_group().
void save(const Var& path, const Var& tensor, Origin origin = {});
void save(const Var& path, const NamedVars& group, Origin origin = {});

/// Columns of a CSV file. A STRING scalar names one, which is read as a vector; a STRING vector
/// names several, which are read as a matrix. An INT64 scalar or vector gives positions instead:
/// the first column is 0 and the last is -1.
struct Columns {
  Var names;
  DType dtype = DType::kFloat32;
};

/// The names in the header, other than empty ones and those that `except` holds.
Var csv_columns(const Var& path, const std::vector<Var>& except = {}, const CsvOptions& csv = {},
                Origin origin = {});
/// The number of columns, as INT64.
Var csv_width(const Var& path, const CsvOptions& csv = {}, Origin origin = {});
/// One tensor for each of `columns`. A single entry without names reads the whole table.
std::vector<Var> load_csv(const Var& path, const std::vector<Columns>& columns,
                          const CsvOptions& csv = {}, Origin origin = {});

/// The file in batches of `rows` rows, the last of which may be short, in bounded memory.
Stream csv_batches(const Var& path, const std::vector<Columns>& columns, const Operand& rows,
                   const CsvOptions& csv = {}, Origin origin = {});
/// Likewise for .npy and IDX. `type` is a batch's, so its first size is -1.
Stream npy_batches(const Var& path, const Type& type, const Operand& rows, Origin origin = {});

struct ListOptions {
  /// Such as ".png", in upper or lower case. Empty means every file.
  std::vector<std::string> extensions;
  bool recursive = false;
};

/// The sorted paths of a folder's files, except hidden ones.
Var list_folder(const Var& folder, const ListOptions& options = {}, Origin origin = {});
/// For each path, the name of the folder that holds it.
Var folder_name(const Var& paths, Origin origin = {});
/// For each path, the first folder on the way to it from `root`: "cat" for "ROOT/cat/day/1.png".
/// A path that is in no folder under the root fails the run.
Var top_folder(const Var& paths, const Var& root, Origin origin = {});

struct ImageOptions {
  /// 1 for gray, 3 for RGB, 2 or 4 with alpha.
  int channels = 3;
  /// Turns the image as its EXIF orientation says, which may swap its height and width.
  bool upright = false;
};

/// A PNG, JPEG, WebP, GIF or BMP file as UINT8[height, width, channels]. For 16-bit samples, or a
/// palette's indices, use load() with a wider dtype.
Var load_image(const Var& path, int channels = 3, Origin origin = {});
Var load_image(const Var& path, const ImageOptions& options, Origin origin = {});
/// These also take [height, width], or a batch [images, height, width, channels].
Var resize_image(const Var& image, const Operand& height, const Operand& width);
Var crop_image(const Var& image, const Operand& top, const Operand& left, const Operand& height,
               const Operand& width);
/// Left to right, if the BOOL scalar `when` is true.
Var flip_image(const Var& image, const Operand& when = true);

// Augmentations, with the parameters, defaults and results of torchvision's transforms.v2, but with
// the channels last. `keys` are as for random_uniform(). All images of a batch get the same draw.

struct ResizedCropOptions {
  /// The least and the greatest share of the image's area.
  std::pair<double, double> scale = {0.08, 1};
  /// The least and the greatest width over height.
  std::pair<double, double> ratio = {3.0 / 4, 4.0 / 3};
  /// "linear", which is antialiased, or "nearest".
  std::string mode = "linear";
  std::vector<Operand> keys;
};

/// Crops a random rectangle and resizes it. If ten draws do not fit the image, crops the centre.
Var random_resized_crop(const Var& image, const Operand& height, const Operand& width,
                        const ResizedCropOptions& options = {});

struct ColorJitterOptions {
  /// Where a factor is drawn from: `{low, high}`, or one number, the distance to either side of the
  /// factor that changes nothing.
  struct Range {
    Range(double reach = 0) : reach(reach) {}
    Range(double low, double high) : bounds({low, high}) {}

    double reach = 0;
    std::optional<std::pair<double, double>> bounds;
  };

  /// Factors of at least 0, around 1.
  Range brightness;
  Range contrast;
  Range saturation;
  /// A share of the colour circle from -0.5 to 0.5, around 0.
  Range hue;
  std::vector<Operand> keys;
};

/// Applies the four adjustments in a random order. The image is gray or RGB, and UINT8 or floats in
/// [0, 1].
Var color_jitter(const Var& image, const ColorJitterOptions& options, Origin origin = {});

/// (image - mean) / deviation, each with one number or one for each channel. A UINT8 image first
/// becomes FLOAT32 in [0, 1].
Var normalize_image(const Var& image, const std::vector<double>& mean,
                    const std::vector<double>& deviation, Origin origin = {});

/// The distinct STRING labels, sorted.
Var label_classes(const Var& labels, Origin origin = {});
/// Convert labels to their INT64 indices in `classes`, and back. A label that is not there fails
/// the run.
Var encode_labels(const Var& labels, const Var& classes, Origin origin = {});
Var decode_labels(const Var& numbers, const Var& classes, Origin origin = {});

}  // namespace sluice
#pragma GCC visibility pop
