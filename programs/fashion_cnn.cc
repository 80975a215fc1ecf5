// Trains a network with two convolutions on Fashion-MNIST.
#include <sluice/optim.h>

#include "example.h"
#include "fashion_mnist.h"

int main(int argc, char** argv) {
  using namespace sluice;
  Builder b;
  const nn::Sequential model{nn::Conv2d(b, 1, 16, 3, {.padding = 1}),
                             nn::Relu(),
                             nn::MaxPool2d(2),  //
                             nn::Conv2d(b, 16, 32, 3, {.padding = 1}),
                             nn::Relu(),
                             nn::MaxPool2d(2),  //
                             nn::Flatten(),     //
                             nn::Linear(b, 32 * 7 * 7, 128),
                             nn::Relu(),
                             nn::Linear(b, 128, 10)};
  const Var data = b.param("data", fashion::kFolder), epochs = b.param("epochs", 5);
  const Var batch = b.param("batch", 128);
  const optim::Adam adam(model, {.rate = b.param("rate", 1e-3)});

  const Stream train = fashion::batches(data, "train", {.size = batch, .shuffle = true});
  b.repeat(epochs, [&](Var epoch) {
    b.for_each(train, [&](Var images, Var labels) {
      const Var loss = cross_entropy(model(images), labels);
      adam.minimize(loss);
      b.apply_all("progress", {epoch + 1, epochs, loss}, {{"label", "epoch {} of {}, loss {}"}});
    });
  });

  const Stream test = fashion::batches(data, "t10k", {.size = batch});
  b.result("accuracy", fashion::accuracy(b, model, test));
  b.results("weights", model.state());
  return run_or_save(b.build(), argc, argv);
}
