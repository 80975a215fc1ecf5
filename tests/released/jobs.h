// Jobs whose programs, snapshots and results are kept as each release wrote them. They use only the
// public API of 1.0.0, their results do not depend on the schedule, and their paths are relative to
// a release's folder. Add jobs freely, but never change one: its stored results would not follow.
#pragma once

#include <sluice/sluice.h>

#include <string>
#include <string_view>
#include <vector>

namespace sluice::released {

// Each job prints this once, in the middle of its work. Its snapshot is taken there.
inline constexpr std::string_view kHalfway = "halfway";
inline constexpr uint64_t kSeed = 11;
inline constexpr double kHourMs = 3'600'000;

inline void mark_halfway(Builder& b, const Var& now) {
  b.if_else(now, [&] {
    b.print(kHalfway);
    b.sleep(0);  // A safe point.
  });
}

// Stopped in the middle of its second epoch, with a full shuffle buffer and a block in a select.
inline Program conv_net() {
  Builder b;
  const nn::Sequential model{nn::Conv2d(b, 1, 4, 3, {.padding = 1}),
                             nn::Relu(),
                             nn::MaxPool2d(2),
                             nn::Conv2d(b, 4, 6, 3, {.padding = 1, .bias = false}),
                             nn::BatchNorm(b, 6),
                             nn::Relu(),
                             nn::AvgPool2d(2),
                             nn::Flatten(),
                             nn::Dropout(0.25),
                             nn::Linear(b, 24, 3)};
  const optim::Adam adam(model, {.rate = 0.01, .clip_norm = 5});
  const Var images = random_normal(b, {48, 1, 8, 8});
  const Var labels = random_uniform(b, {48}, {0, 3, DType::kInt64});
  const Stream train =
      rows({images, labels})
          .shuffle(12)
          .map([&](Var x, Var y) { return std::vector{x * 0.5, y}; }, {.workers = 2})
          .batch(4);

  const Var losses = b.channel({DType::kFloat32}), totals = b.channel({DType::kFloat32}, 1);
  b.go("monitor", [&] {
    Var total = b.var(0.0);
    b.loop([&] {
      b.select({Case::try_recv(losses,
                               [&](Var open, Var loss) {
                                 b.if_else(!open, [&] { b.break_loop(); });
                                 total.assign(total + loss);
                               }),
                Case::timeout(kHourMs, [&] { b.fail("the training has stalled"); })});
    });
    b.send(totals, {total});
  });
  Var step = b.var(0);
  b.repeat(3, [&] {
    b.for_each(train, [&](Var x, Var y) {
      b.send(losses, {adam.minimize(cross_entropy(model(x), y))}, {.is_copy = true});
      step.assign(step + 1);
      mark_halfway(b, step == 14);
    });
  });
  b.close(losses);
  b.result("total_loss", b.recv(totals));
  b.results("weights", model.state());
  return b.build();
}

// Stopped with a CSV reader and an .npy reader open.
inline Program readers() {
  Builder b;
  const Stream table = csv_batches(b.constant("inputs/table.csv"),
                                   {{b.constant("x")}, {b.constant("label"), DType::kString}}, 2);
  const Stream numbers = npy_batches(b.constant("inputs/rows.npy"), {DType::kFloat32, {-1, 2}}, 2);
  Var sum = b.var(0.0), hashes = b.var(0), turn = b.var(0);
  b.for_each(zip({table, numbers}), [&](Var x, Var label, Var pairs) {
    sum.assign(sum * 0.5 + reduce_sum(x) - reduce_sum(pairs));
    hashes.assign(hashes * 3 % 1000003 + reduce_sum(hash_bucket(label, 1000)));
    turn.assign(turn + 1);
    mark_halfway(b, turn == 3);
  });
  b.result("sum", sum);
  b.result("hashes", hashes);
  return b.build();
}

inline ParameterServer sparse_server(Builder& b) {
  const SparseRule adam{.kind = SparseRule::kAdam, .rate = 0.05, .initial_range = 0.1};
  return {b, {.width = 3, .embedding = adam, .embedx_threshold = 1}, {.shards = 2}};
}

inline void sparse_step(Builder& b, const ParameterServer& server) {
  const Var keys = random_uniform(b, {6}, {0, 20, DType::kInt64});
  const PulledRows rows = server.pull(keys);
  server.push(keys, {.w_gradients = rows.w - 1, .embedding_gradients = rows.embeddings - 0.5});
}

inline Var all_embeddings(Builder& b, const ParameterServer& server) {
  return server.pull(range(b, 0, 20), {.create = false}).embeddings;
}

inline Program sparse_table() {
  Builder b;
  const ParameterServer server = sparse_server(b);
  b.repeat(10, [&](Var turn) {
    sparse_step(b, server);
    mark_halfway(b, turn == 4);
  });
  b.result("embeddings", all_embeddings(b, server));
  server.stop();
  return b.build();
}

// Stopped with a list that several blocks share, views of one buffer, strings, buffered scalars of
// several dtypes, a channel inside a message, an open scope and a link to the run's own rank.
inline Program values() {
  Builder b;
  const Var matrix = reshape(cast<float>(range(b, 0, 12)), {4, 3});
  Var list = b.var(b.apply("sequence_construct", {gather(matrix, 0)}));
  b.repeat(3,
           [&](Var i) { list.assign(b.apply("sequence_insert", {list, gather(matrix, i + 1)})); });
  const Var tail = slice(matrix, 0, 2, 4);
  const Var words = b.constant(Tensor({3}, std::vector<std::string>{"naïve", "", "a\nb"}));
  const Var scalars = b.channel({DType::kInt32, DType::kFloat64, DType::kBool}, 4);
  b.repeat(3, [&](Var i) { b.send(scalars, {cast<int32_t>(i - 1), cast<double>(i) / 3, i == 1}); });
  b.close(scalars);
  const Var gate = b.channel({}), sums = b.channel({DType::kFloat32}, 3);
  const Var letters = b.channel({sums.type(), words.type()}, 1);
  b.send(letters, {sums, words}, {.is_copy = true});
  b.send(link_to(b, "self", 0, {DType::kInt64}), {42});

  b.scope([&] {
    b.repeat(3, [&](Var i) {
      b.go("reader", [&] {
        b.try_recv(gate);
        b.send(sums, {reduce_sum(b.apply("sequence_at", {list, i}))});
      });
    });
    b.print(kHalfway);
    b.close(gate);
  });
  const std::vector<Var> letter = b.recv_all(letters);
  Var total = b.var(cast<double>(reduce_sum(tail * gather(matrix, 0))));
  b.repeat(3, [&] { total.assign(total + cast<double>(b.recv(letter[0]))); });
  b.for_each(scalars, [&](Var whole, Var real, Var flag) {
    total.assign(total * 2 + cast<double>(whole) + real + cast<double>(flag));
  });
  b.result("total", total);
  b.result("hashes", hash_bucket(letter[1], 1000));
  b.result("linked", b.recv(link_from(b, "self", 0, {DType::kInt64})));
  return b.build();
}

// What warm_start() goes on from, and save_state() writes.
struct Learner {
  explicit Learner(Builder& b)
      : model(b, {3, 5, 2}),
        adam(model.parameters(), {.rate = 0.02}),
        server(sparse_server(b)),
        x(random_normal(b, {8, 3})),
        y(random_normal(b, {8, 2})) {}

  void step(Builder& b) const {
    adam.minimize(mean_squared_error(model(x), y));
    sparse_step(b, server);
  }

  nn::Mlp model;
  optim::AdamW adam;
  ParameterServer server;
  Var x;
  Var y;
};

inline Program save_state() {
  Builder b;
  const Learner learner(b);
  b.repeat(5, [&] { learner.step(b); });
  learner.model.state().save(b.constant("inputs/model.safetensors"));
  learner.adam.state().save(b.constant("inputs/adam.safetensors"));
  learner.server.save(b.constant("inputs/sparse.txt"));
  learner.server.stop();
  return b.build();
}

// Goes on from stored weights, optimizer state and sparse rows.
inline Program warm_start() {
  Builder b;
  const Learner learner(b);
  learner.model.state().load(b.constant("inputs/model.safetensors"));
  learner.adam.state().load(b.constant("inputs/adam.safetensors"));
  learner.server.load(b.constant("inputs/sparse.txt"));
  b.repeat(4, [&](Var turn) {
    learner.step(b);
    mark_halfway(b, turn == 1);
  });
  b.results("weights", learner.model.state());
  b.result("embeddings", all_embeddings(b, learner.server));
  learner.server.stop();
  return b.build();
}

inline Program imported_model() {
  Builder b;
  b.include("net", import_fluid("../fluid_model"));
  Var scores = b.var(fill(b, 0.0, {2, 3}));
  b.repeat(4, [&](Var turn) {
    scores.assign(scores + b.call("net", {random_normal(b, {2, 2, 6, 6})})[0]);
    mark_halfway(b, turn == 1);
  });
  b.result("scores", scores);
  return b.build();
}

struct Job {
  std::string name;
  Program (*build)();
  // Between them the jobs use each of a program's encodings.
  std::string program_file;
  bool weights_beside = false;
};

inline std::vector<Job> jobs() {
  return {{"conv_net", conv_net, "program.pb"},
          {"readers", readers, "program.pbtxt"},
          {"sparse_table", sparse_table, "program.pb"},
          {"values", values, "program.json"},
          {"warm_start", warm_start, "program.pb"},
          {"imported_model", imported_model, "program.pb"}};
}

}  // namespace sluice::released
