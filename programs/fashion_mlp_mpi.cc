// Trains the network of fashion_mlp with each batch shared out among the ranks:
//
//     mpirun -n 4 sluice run programs/fashion_mlp_mpi.pbtxt
#include <sluice/distributed.h>
#include <sluice/optim.h>
#include <sluice/parallel.h>

#include "example.h"
#include "fashion_mnist.h"

int main(int argc, char** argv) {
  using namespace sluice;
  Builder b;
  const Var data = b.param("data", fashion::kFolder), epochs = b.param("epochs", 5);
  const Var batch = b.param("batch", 128), rate = b.param("rate", 1e-3);
  // With one seed all ranks shuffle alike. Each keeps its rows of a batch, and scales only those.
  const Stream train = fashion::stored_batches(data, "train", {.size = batch, .shuffle = true})
                           .map([](Var x, Var y) { return fashion::scaled(own_rows({x, y})); });
  const Stream test = fashion::batches(data, "t10k", {.size = batch});

  const nn::Sequential model{nn::Flatten(), nn::Linear(b, 784, 256),  //
                             nn::Relu(),    nn::Linear(b, 256, 128),  //
                             nn::Relu(),    nn::Linear(b, 128, 10)};
  const optim::Adam adam(model, {.rate = rate});
  const auto loss = [&](Var x, Var y) { return cross_entropy(model(x), y); };
  const DataParallel replicas(model, loss, train.types(), {.placement = Placement::kAcrossRanks});
  b.repeat(epochs, [&](Var epoch) {
    b.for_each(train, [&](Var x, Var y) {
      const TrainingStep step = replicas.step_on_own_rows({x, y});
      adam.apply(step.gradients);
      b.if_else(rank(b) == 0, [&] {
        b.apply_all("progress", {epoch + 1, epochs, step.loss},
                    {{"label", "epoch {} of {}, loss {}"}});
      });
    });
  });
  replicas.stop();

  b.result("accuracy", fashion::accuracy(b, model, test));
  b.results("weights", model.state());
  return run_or_save(b.build(), argc, argv);
}
