// Trains a 784-256-128-10 network on Fashion-MNIST.
#include <sluice/optim.h>

#include "example.h"
#include "fashion_mnist.h"

int main(int argc, char** argv) {
  using namespace sluice;
  Builder b;
  const Var data = b.param("data", fashion::kFolder), epochs = b.param("epochs", 5);
  const Var batch = b.param("batch", 128), rate = b.param("rate", 1e-3);
  const Stream train = fashion::batches(data, "train", {.size = batch, .shuffle = true});
  const Stream test = fashion::batches(data, "t10k", {.size = batch});

  const nn::Sequential model{nn::Flatten(), nn::Linear(b, 784, 256),  //
                             nn::Relu(),    nn::Linear(b, 256, 128),  //
                             nn::Relu(),    nn::Linear(b, 128, 10)};
  const optim::Adam adam(model, {.rate = rate});
  b.repeat(epochs, [&](Var epoch) {
    b.for_each(train, [&](Var x, Var y) {
      const Var loss = adam.minimize(cross_entropy(model(x), y));
      b.apply_all("progress", {epoch + 1, epochs, loss}, {{"label", "epoch {} of {}, loss {}"}});
    });
  });

  b.result("accuracy", fashion::accuracy(b, model, test));
  b.results("weights", model.state());
  return run_or_save(b.build(), argc, argv);
}
