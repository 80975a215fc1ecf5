// Trains a small convolutional network on image files, sorted into a folder for each class.
// Subfolders of a class's folder belong to that class.
//
//     sluice run programs/image_classifier.pbtxt --feed data=photos --fetch weights=w.safetensors
//
// A fifth of the images measure the accuracy. Damaged images are logged, skipped and counted.
#include <sluice/file_ops.h>
#include <sluice/ops.h>
#include <sluice/optim.h>

#include <tuple>

#include "example.h"

namespace sluice {
namespace {

constexpr int kSide = 32;
constexpr int kMargin = 4;

// [3, kSide, kSide] in [0, 1]. For training, the crop and the flip differ by image and epoch.
Var prepared(Builder& b, const Var& path, bool training) {
  const Var photo = load_image(path, {.upright = true});
  const Var image = resize_image(photo, kSide + kMargin, kSide + kMargin);
  auto offset = [&]() -> Operand {
    if (!training) return kMargin / 2;
    return random_uniform(b, {}, {.high = kMargin + 1, .dtype = DType::kInt64});
  };
  const Operand top = offset(), left = offset();
  const Var crop = crop_image(image, top, left, kSide, kSide);
  const Var view = training ? flip_image(crop, random_uniform(b, {}) < 0.5) : crop;
  return transpose(cast<float>(view) / 255, {2, 0, 1});
}

void train_on_images(Builder& b) {
  const Var data = b.param("data", DType::kString), epochs = b.param("epochs", 10);
  const Var batch = b.param("batch", 32), rate = b.param("rate", 1e-3),
            decoders = b.param("decoders", 4);

  const Var paths = list_folder(
      data, {.extensions = {".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp"}, .recursive = true});
  const Var names = top_folder(paths, data), classes = label_classes(names),
            labels = encode_labels(names, classes);
  const Var count = size(paths), order = random_permutation(b, count);
  b.if_else(count < 5 || size(classes) < 2, [&] {
    b.fail("data needs at least 5 images, in a folder for each of 2 or more classes");
  });
  const Var skipped = b.var(0);
  auto images = [&](const Var& chosen, bool training) {
    auto decode = [&b, training](Var path, Var y) {
      return std::tuple{prepared(b, path, training), y};
    };
    return rows({gather(paths, chosen), gather(labels, chosen)}, {.shuffle = training})
        .map(decode, {.workers = decoders, .skipped = skipped, .name = "decode"})
        .batch(batch);
  };

  const nn::Sequential model{nn::Conv2d(b, 3, 16, 3, {.padding = 1}),
                             nn::Relu(),
                             nn::MaxPool2d(2),
                             nn::Conv2d(b, 16, 32, 3, {.padding = 1}),
                             nn::Relu(),
                             nn::MaxPool2d(2),
                             nn::Flatten(),
                             nn::Linear(b, 32 * (kSide / 4) * (kSide / 4), size(classes))};
  const optim::Adam adam(model, {.rate = rate});
  const Stream training = images(slice(order, 0, count / 5, count), true);
  b.repeat(epochs, [&](Var epoch) {
    skipped.assign(0);  // Every epoch meets the same damaged files.
    b.for_each(training, [&](Var x, Var y) {
      const Var loss = adam.minimize(cross_entropy(model(x), y));
      b.apply_all("progress", {epoch + 1, epochs, loss}, {{"label", "epoch {} of {}, loss {}"}});
    });
  });

  Var right = b.var(0), seen = b.var(0);
  b.for_each(images(slice(order, 0, 0, count / 5), false), [&](Var x, Var y) {
    right += reduce_sum(cast<int64_t>(arg_max(model(x)) == y));
    seen += size(y);
  });
  b.result("accuracy", cast<double>(right) / cast<double>(seen));
  b.result("skipped", skipped);
  b.result("classes", classes);
  b.results("weights", model.state());
}

}  // namespace
}  // namespace sluice

int main(int argc, char** argv) {
  sluice::Builder b;
  sluice::train_on_images(b);
  return run_or_save(b.build(), argc, argv);
}
