// Fine-tunes a pretrained ResNet-18 on photos, sorted into a folder for each class. The weights are
// a safetensors file with torchvision's names, such as that of timm/resnet18.a1_in1k.
//
//     fine_tune --save tune.pb
//     sluice run tune.pb --feed pretrained=model.safetensors --feed data=photos
//
// It trains a new head and the last stage. A fifth of the photos measure the accuracy.
#include <sluice/file_ops.h>
#include <sluice/nn/losses.h>
#include <sluice/ops.h>
#include <sluice/optim.h>

#include <tuple>

#include "example.h"

namespace sluice {
namespace {

nn::Conv2d convolution(Builder& b, int inputs, int outputs, int kernel, int stride) {
  return {b, inputs, outputs, kernel, {.stride = stride, .padding = kernel / 2, .bias = false}};
}

struct BasicBlock : nn::Module {
  BasicBlock(Builder& b, int inputs, int outputs)
      : conv1(add("conv1", convolution(b, inputs, outputs, 3, outputs / inputs))),
        conv2(add("conv2", convolution(b, outputs, outputs, 3, 1))),
        bn1(add("bn1", nn::BatchNorm(b, outputs))),
        bn2(add("bn2", nn::BatchNorm(b, outputs))),
        downsample(add("downsample", inputs == outputs
                                         ? nn::Sequential(std::vector<nn::Layer>())
                                         : nn::Sequential{convolution(b, inputs, outputs, 1, 2),
                                                          nn::BatchNorm(b, outputs)})) {}
  Var forward(const Var& x) const override {
    const Var change = bn2(conv2(relu(bn1(conv1(x)))));
    return relu(change + downsample(x));
  }

  nn::Conv2d conv1, conv2;
  nn::BatchNorm bn1, bn2;
  nn::Sequential downsample;
};

struct ResNet18 : nn::Module {
  ResNet18(Builder& b, const Operand& classes)
      : conv1(add("conv1", convolution(b, 3, 64, 7, 2))),
        bn1(add("bn1", nn::BatchNorm(b, 64))),
        layer1(add("layer1", stage(b, 64, 64))),
        layer2(add("layer2", stage(b, 64, 128))),
        layer3(add("layer3", stage(b, 128, 256))),
        layer4(add("layer4", stage(b, 256, 512))),
        fc(add("fc", nn::Linear(b, 512, classes))) {}
  static nn::Sequential stage(Builder& b, int inputs, int outputs) {
    return {BasicBlock(b, inputs, outputs), BasicBlock(b, outputs, outputs)};
  }
  Var forward(const Var& x) const override {
    const Var stem = nn::MaxPool2d(3, {.stride = 2, .padding = 1})(relu(bn1(conv1(x))));
    return fc(reduce_mean(layer4(layer3(layer2(layer1(stem)))), {.axes = {2, 3}}));
  }

  nn::Conv2d conv1;
  nn::BatchNorm bn1;
  nn::Sequential layer1, layer2, layer3, layer4;
  nn::Linear fc;
};

Var augmented(const Var& photo, const Var& side) {
  const Var crop = random_resized_crop(photo, side, side, {.scale = {0.3, 1}});
  const Var view = flip_image(crop, random_uniform(photo.builder(), {}) < 0.5);
  return color_jitter(view, {.brightness = 0.2, .contrast = 0.2, .saturation = 0.2});
}

Var middle_square(const Var& photo, const Var& side) {
  const Var height = size(photo, 0), width = size(photo, 1), least = minimum(height, width);
  const Var top = (height - least) / 2, left = (width - least) / 2;
  return resize_image(crop_image(photo, top, left, least, least), side, side);
}

void fine_tune(Builder& b) {
  const Var pretrained = b.param("pretrained", DType::kString);
  const Var data = b.param("data", DType::kString), epochs = b.param("epochs", 3);
  const Var batch = b.param("batch", 16), rate = b.param("rate", 3e-3), side = b.param("side", 224);

  const Var paths = list_folder(
      data, {.extensions = {".png", ".jpg", ".jpeg", ".webp", ".bmp"}, .recursive = true});
  const Var names = top_folder(paths, data), classes = label_classes(names);
  const Var labels = encode_labels(names, classes), count = size(paths);
  b.if_else(count < 5 || size(classes) < 2, [&] {
    b.fail("data needs at least 5 photos, in a folder for each of 2 or more classes");
  });
  const Var order = random_permutation(b, count), held_out = count / 5;
  const auto photos = [&](const Var& chosen, bool training) {
    const auto decode = [&side, training](Var path, Var label) {
      const Var photo = load_image(path, {.upright = true});
      const Var view = training ? augmented(photo, side) : middle_square(photo, side);
      const Var image = normalize_image(view, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225});
      return std::tuple{transpose(image, {2, 0, 1}), label};
    };
    return rows({gather(paths, chosen), gather(labels, chosen)}, {.shuffle = training})
        .map(decode, {.workers = 2, .name = "decode"})
        .batch(batch);
  };

  const ResNet18 model(b, size(classes));
  const nn::LoadReport report = model.state().except_prefix("fc").load_matching(pretrained);
  const Var lacking = concat({report.missing, report.mismatched});
  b.if_else(size(lacking) > 0, [&] { b.fail("the pretrained file lacks", {lacking}); });

  // Batch norms keep their pretrained statistics, which small batches would spoil.
  model.eval();
  model.parameters().except_prefix("layer4").except_prefix("fc").freeze();
  const Var steps = epochs * ((count - held_out + batch - 1) / batch);
  const optim::AdamW adam(model, {.rate = rate,
                                  .groups = {{.parameters = model.layer4, .rate = rate / 30}},
                                  .schedule = optim::cosine_decay(steps)});
  const Stream training = photos(slice(order, 0, held_out, count), true);
  b.repeat(epochs, [&](Var epoch) {
    b.for_each(training, [&](Var x, Var y) {
      const Var loss = adam.minimize(cross_entropy(model(x), y, {.label_smoothing = 0.1}));
      b.apply_all("progress", {epoch + 1, epochs, loss}, {{"label", "epoch {} of {}, loss {}"}});
    });
  });

  Var right = b.var(0);
  b.for_each(photos(slice(order, 0, 0, held_out), false),
             [&](Var x, Var y) { right += reduce_sum(cast<int64_t>(arg_max(model(x)) == y)); });
  b.result("accuracy", cast<double>(right) / cast<double>(held_out));
  b.result("classes", classes);
  b.results("weights", model.state());
}

}  // namespace
}  // namespace sluice

int main(int argc, char** argv) {
  sluice::Builder b;
  sluice::fine_tune(b);
  return run_or_save(b.build(), argc, argv);
}
