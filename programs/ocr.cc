// Prints the text in a folder of images, with three ONNX models as the stages of one pipeline.
//
//     ocr MODELS IMAGES
//
// MODELS is a folder with PaddleOCR's detector, angle classifier and recogniser, as .onnx files
// with the words "det", "cls" and "rec" in their names, and a .txt file of the recogniser's
// letters, one a line. An image that cannot be read is skipped with a warning, and the exit status
// is then 1.
#include <fnmatch.h>
#include <sluice/executor.h>
#include <sluice/file_ops.h>
#include <sluice/lists.h>
#include <sluice/onnx.h>
#include <sluice/ops.h>

#include <filesystem>
#include <iostream>
#include <thread>
#include <tuple>

#include "text_boxes.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;
using text_boxes::kLineHeight;

constexpr double kMostPixels = 800'000;  // The detector's largest input.
constexpr int kWidthStep = 32;           // The models take sizes that are multiples of this.
constexpr int kAngleWidth = 192;         // The classifier sees this much of a line.
constexpr int kBatch = 6;

fs::path only_file(const fs::path& folder, const std::string& what, const std::string& pattern) {
  std::vector<fs::path> found;
  for (const fs::path& file : fs::directory_iterator(folder)) {
    if (fnmatch(pattern.c_str(), file.filename().c_str(), FNM_EXTMATCH | FNM_PERIOD) == 0) {
      found.push_back(file);
    }
  }
  if (found.size() == 1) return found[0];
  throw InvalidInput(folder.string() + " must have one " + what + ", not " +
                     std::to_string(found.size()));
}

Program import_model(const fs::path& folder, const std::string& word) {
  return import_onnx(only_file(folder, ".onnx file with the word \"" + word + "\" in its name",
                               "?(*[-_.])" + word + "?([-_.]*).onnx"));
}

// What each of the recogniser's classes prints: nothing, the file's letters, and a space.
Var load_letters(Builder& b, const fs::path& file) {
  Var letters = b.var(fill(b, b.constant(""), {1}), Type(DType::kString, {-1}));
  const Var reader = b.apply("open_reader", {b.constant(file.string())});
  b.loop([&] {
    const Var lines = apply("read_lines", {reader});
    b.if_else(size(lines) == 0, [&] { b.break_loop(); });
    letters.assign(concat({letters, lines}));
  });
  return concat({letters, fill(b, b.constant(" "), {1})});
}

// Transparent pixels become white.
Var load_page(const Var& path) {
  Builder& b = path.builder();
  Var page = b.var(fill(b, b.constant(Tensor(uint8_t{0})), {0, 0, 3}));
  const auto load_over_white = [&] {
    const Var image = cast<int32_t>(load_image(path, {.channels = 4, .upright = true}));
    page.assign(cast<uint8_t>(255 - (255 - slice(image, 2, 0, 3)) * slice(image, 2, 3, 4) / 255));
  };
  b.if_else(
      apply("regex_match", {path, b.constant(R"((?i)\.jpe?g$)")}),
      [&] { page.assign(load_image(path, {.upright = true})); }, load_over_white);
  return page;
}

// Converts to the input of all three models: blue, green and red planes, from -1 to 1.
Var planes(const Var& image) { return normalize_image(flip(image, 2), {0.5}, {0.5}); }

Var detect(const Var& image) {
  const Var height = size(image, 0), width = size(image, 1);
  const Var scale = minimum(sqrt(kMostPixels / cast<double>(height * width)), 1.0);
  const auto fitted = [&](const Var& side) {
    return cast<int64_t>(ceil(cast<double>(side) * scale / kWidthStep)) * kWidthStep;
  };
  const Var seen = planes(apply("fit_image", {image, fitted(height), fitted(width)}));
  const Var map = image.builder().call("detector", {unsqueeze(transpose(seen, {2, 0, 1}), 0)})[0];
  return apply("find_boxes", {squeeze(squeeze(map, 0), 0), height, width});
}

Var crop(const Var& image, const Var& boxes) {
  Builder& b = image.builder();
  Var lines = empty_list(b, Type(DType::kUint8, {kLineHeight, -1, 3}));
  b.repeat(size(boxes, 0), [&](Var i) {
    lines.assign(list_append(lines, apply("crop_box", {image, gather(boxes, i)})));
  });
  return lines;
}

// The chosen lines, each cut or padded to `width`.
Var batch_of(const Var& lines, const Var& chosen, const Operand& width) {
  return map_rows({chosen}, [&](Var i) {
    const Var line = transpose(planes(slice(list_at(lines, i), 1, 0, width)), {2, 0, 1});
    return pad(line, 2, 0, width - size(line, 2));
  })[0];
}

Var turn_upright(const Var& lines) {
  Builder& b = lines.builder();
  const Var count = list_length(lines);
  Var upright = b.var(lines);
  b.repeat((count + kBatch - 1) / kBatch, [&](Var turn) {
    const Var chosen = range(b, turn * kBatch, minimum(turn * kBatch + kBatch, count));
    const Var chances = b.call("classifier", {batch_of(lines, chosen, kAngleWidth)})[0];
    b.repeat(size(chosen), [&](Var row) {
      b.if_else(gather(gather(chances, row), 1) > 0.9, [&] {
        const Var i = gather(chosen, row);
        upright.assign(list_replace(upright, i, flip(flip(list_at(lines, i), 0), 1)));
      });
    });
  });
  return upright;
}

// A letter may span several columns, and class 0 separates it from the next. A line that the
// recogniser is unsure of gives "".
Var decode(const Var& chances, const Var& letters) {
  Builder& b = chances.builder();
  b.if_else(size(chances, 2) != size(letters), [&] {
    b.fail("the recogniser's letters and the file's differ in number:",
           {size(chances, 2) - 2, size(letters) - 2});
  });
  const Var best = arg_max(chances);
  const Var classes = where(best == pad(slice(best, 1, 0, -1), 1, 1, 0), 0, best);
  const Var doubt = 0.5 - squeeze(gather_elements(chances, unsqueeze(best, 2), 2), 2);
  const Var is_sure =
      reduce_sum(where(classes > 0, doubt, 0), {.axes = {1}, .keepdims = true}) <= 0;
  return apply("string_join", {gather(letters, where(is_sure, classes, 0)), b.constant("")});
}

// Only lines of equal rounded width share a batch, so a line's text does not depend on its batch.
Var recognise(const Var& lines, const Var& letters) {
  Builder& b = lines.builder();
  const Var count = list_length(lines);
  Var widths = b.var(fill(b, 0, {count})), texts = b.var(fill(b, b.constant(""), {count}));
  b.repeat(count, [&](Var i) {
    const Var steps = (size(list_at(lines, i), 1) + kWidthStep - 1) / kWidthStep;
    widths.assign(scatter(widths, i, steps * kWidthStep));
  });
  const auto any_left = [&] { return reduce_sum(widths) > 0; };
  b.while_loop(any_left, [&] {
    const Var width = reduce_max(widths);
    const Var chosen = slice(reshape(non_zero(widths == width), {-1}), 0, 0, kBatch);
    const Var chances = b.call("recogniser", {batch_of(lines, chosen, width)})[0];
    texts.assign(scatter(texts, chosen, decode(chances, letters)));
    widths.assign(scatter(widths, chosen, zeros_like(chosen)));
  });
  return gather(texts, reshape(non_zero(texts != b.constant("")), {-1}));
}

Program ocr(const fs::path& models) {
  Builder b(text_boxes::kernels());
  b.include("detector", import_model(models, "det"));
  b.include("classifier", import_model(models, "cls"));
  b.include("recogniser", import_model(models, "rec"));
  const Var letters = load_letters(b, only_file(models, ".txt file of letters", "*.txt"));
  const Var paths = list_folder(b.param("images", DType::kString),
                                {.extensions = {".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif"}});
  const Var workers = b.param("workers", std::max(std::thread::hardware_concurrency(), 1U));
  Var skipped = b.var(0);

  const Stream pages =
      rows({paths})
          .map([](Var path) { return std::tuple{path, load_page(path)}; },
               {.skipped = skipped, .name = "decode"})
          .map([](Var path, Var image) { return std::tuple{path, crop(image, detect(image))}; },
               {.workers = workers, .name = "detect"})
          .map([](Var path, Var lines) { return std::tuple{path, turn_upright(lines)}; },
               {.workers = workers, .name = "classify"})
          .map([&](Var path, Var lines) { return std::tuple{path, recognise(lines, letters)}; },
               {.workers = workers, .name = "recognise"});
  const Var out = b.apply("open_writer", {b.constant("-")});
  b.for_each(pages, [&](Var path, Var texts) {
    const Var title = unsqueeze(apply("format", {b.constant("==> {} <=="), path}), 0);
    apply_all("write_lines", {out, concat({title, texts})});
  });
  b.result("skipped", skipped);
  return b.build();
}

}  // namespace
}  // namespace sluice

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: " << argv[0] << " MODELS IMAGES\n";
    return 2;
  }
  try {
    const sluice::Results results =
        sluice::Executor().run(sluice::ocr(argv[1]), {{"images", sluice::Tensor(argv[2])}});
    return results["skipped"].tensor().item<int64_t>() == 0 ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
