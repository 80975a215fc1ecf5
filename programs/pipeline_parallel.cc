// Trains on Fashion-MNIST with the model split over three blocks, which mpirun can put on as many
// ranks.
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

  const nn::Sequential model{nn::Sequential{nn::Flatten(), nn::Linear(b, 784, 128), nn::Relu()},
                             nn::Sequential{nn::Linear(b, 128, 64), nn::Relu()},
                             nn::Linear(b, 64, 10)};
  const optim::Adam adam(model);
  const auto loss = [](Var scores, Var y) { return cross_entropy(scores, y); };
  const PipelineParallel stages(
      model, loss, train.types(),
      {.microbatches = b.param("microbatches", 4), .placement = Placement::kAcrossRanks});
  b.repeat(epochs,
           [&] { b.for_each(train, [&](Var x, Var y) { stages.minimize(adam, {x, y}); }); });
  stages.collect();
  stages.stop();

  b.result("accuracy", fashion::accuracy(b, model, test));
  b.results("weights", model.state());
  return run_or_save(b.build(), argc, argv);
}
