// Trains on Fashion-MNIST with each batch shared out among replicas of the model.
#include <sluice/optim.h>
#include <sluice/parallel.h>

#include "example.h"
#include "fashion_mnist.h"

int main(int argc, char** argv) {
  using namespace sluice;
  Builder b;
  const Var data = b.param("data", fashion::kFolder), epochs = b.param("epochs", 2);
  const Stream train = fashion::batches(data, "train", {.size = 128, .shuffle = true});
  const Stream test = fashion::batches(data, "t10k", {.size = 128});

  const nn::Sequential model{nn::Flatten(), nn::Mlp(b, {784, 128, 64, 10})};
  const optim::Adam adam(model);
  const auto loss = [&](Var x, Var y) { return cross_entropy(model(x), y); };
  const DataParallel replicas(model, loss, train.types(), {.replicas = b.param("replicas", 2)});
  b.repeat(epochs, [&] {
    b.for_each(train, [&](Var x, Var y) { adam.apply(replicas.step({x, y}).gradients); });
  });
  replicas.stop();

  b.result("accuracy", fashion::accuracy(b, model, test));
  b.results("weights", model.state());
  return run_or_save(b.build(), argc, argv);
}
