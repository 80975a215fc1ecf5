// Learns to predict one column of a CSV file from the others, which hold numbers.
//
//     sluice run programs/csv_classifier.pbtxt --feed data=flowers.csv --feed label=species
//     sluice run programs/csv_classifier.pbtxt --entry predict --feed data=new.csv
//                --fetch rows=predictions.csv
//
// A fifth of the rows validate each epoch. Whenever their loss is the lowest yet, the weights are
// saved to `model`; after `patience` epochs without that, training stops.
#include <sluice/file_ops.h>
#include <sluice/ops.h>
#include <sluice/optim.h>

#include <cmath>

#include "example.h"

namespace sluice {
namespace {

constexpr const char* kModelFile = "model.safetensors";

// The model stores its columns' names and scales, so prediction needs only its file.
struct TableModel : nn::Module {
  TableModel(Builder& b, const Var& feature_names, const Var& class_names)
      : features(buffer("features", feature_names)),
        classes(buffer("classes", class_names)),
        mean(buffer("mean", fill(b, 0.0, {size(features)}))),
        deviation(buffer("deviation", fill(b, 1.0, {size(features)}))),
        network(add("network", nn::Mlp(b, {size(features), 64, size(classes)}))) {}

  void fit_scale(const Var& x) const {
    mean.assign(reduce_mean(x, {{0}}));
    const Var spread = sqrt(reduce_mean(pow(x - mean, 2), {{0}}));
    deviation.assign(where(spread > 0, spread, 1));
  }
  Var forward(const Var& x) const override { return network((x - mean) / deviation); }

  const Var features, classes, mean, deviation;
  const nn::Mlp network;
};

void refuse_nan(Builder& b, const Var& x) {
  b.if_else(reduce_max(is_nan(x) || is_inf(x)), [&] { b.fail("the table holds NaN or infinity"); });
}

void train(Builder& b) {
  const Var data = b.param("data", DType::kString), label = b.param("label", "label");
  const Var ignore = b.param("ignore", {DType::kString, {-1}}, Tensor::zeros(DType::kString, {0}));
  const Var file = b.param("model", kModelFile), epochs = b.param("epochs", 200);
  const Var patience = b.param("patience", 10), batch = b.param("batch", 32),
            rate = b.param("rate", 3e-3);

  const Var features = csv_columns(data, {label, ignore});
  const std::vector<Var> table = load_csv(data, {{features}, {label, DType::kString}});
  const Var x = table[0], classes = label_classes(table[1]), y = encode_labels(table[1], classes);
  const Var count = size(y), order = random_permutation(b, count);
  b.if_else(count < 5 || size(features) == 0,
            [&] { b.fail("the table needs 5 rows, and a column besides the label"); });
  refuse_nan(b, x);
  const Var held_out = slice(order, 0, 0, count / 5), kept = slice(order, 0, count / 5, count);
  const Var train_x = gather(x, kept), check_x = gather(x, held_out), check_y = gather(y, held_out);
  const Stream training = batches({train_x, gather(y, kept)}, {.size = batch, .shuffle = true});

  const TableModel model(b, features, classes);
  model.fit_scale(train_x);
  const optim::Adam adam(model, {.rate = rate});
  Var best_loss = b.var(b.constant(Tensor(INFINITY))), accuracy = b.var(0.0), best_epoch = b.var(0),
      epoch = b.var(0);
  b.while_loop([&] { return epoch < epochs && epoch - best_epoch < patience; },
               [&] {
                 epoch += 1;
                 b.for_each(training, [&](Var rows, Var labels) {
                   adam.minimize(cross_entropy(model(rows), labels));
                 });
                 const Var scores = model(check_x), loss = cross_entropy(scores, check_y);
                 b.apply_all("progress", {epoch, loss},
                             {{"label", "epoch {}, validation loss {}"}});
                 b.if_else(loss < best_loss, [&] {
                   best_loss = loss;
                   best_epoch = b.var(epoch);
                   accuracy = reduce_mean(cast<float>(arg_max(scores) == check_y));
                   model.state().save(file);
                 });
               });
  b.if_else(best_epoch == 0, [&] { b.fail("no epoch gave a finite loss, so no model was saved"); });
  b.result("epochs_run", epoch);
  b.result("best_epoch", best_epoch);
  b.result("loss", best_loss);
  b.result("accuracy", accuracy);
}

void predict(Builder& b) {
  const Var data = b.param("data", DType::kString), file = b.param("model", kModelFile);
  const Type names(DType::kString, {-1});
  const TableModel model(b, load(file, names, {"features"}), load(file, names, {"classes"}));
  model.state().load(file);
  const Var x = load_csv(data, {{model.features}})[0];
  refuse_nan(b, x);
  const Var odds = softmax(model(x));
  b.result("rows.label", decode_labels(arg_max(odds), model.classes));
  b.result("rows.confidence", reduce_max(odds, {{1}}));
}

}  // namespace
}  // namespace sluice

int main(int argc, char** argv) {
  sluice::Builder b;
  sluice::train(b);
  b.block("predict", [&] { sluice::predict(b); });
  return run_or_save(b.build(), argc, argv);
}
