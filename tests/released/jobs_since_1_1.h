// Jobs that store what release 1.1 added. As with those of jobs.h, never change one.
#pragma once

#include "released/jobs.h"

namespace sluice::released {

// Stopped inside a scope that contains failures, with a line reader, a line writer, a map, a
// ticker, 16-bit and 8-bit values in a channel, and a block in a select over a list.
inline Program text_service() {
  return Program::parse(R"sl(
func main() (lines INT64, hash INT64, failures INT64, narrow FLOAT32) {
  inputs = append(append(make(list<channel<INT64>>), make(channel<INT64>)), make(channel<INT64>))
  sums = make(channel<INT64>, 1)
  go {
    sum = 0
    for range 60 {
      select {
      case length = <-inputs[any which]:
        sum += length * (which + 1)
      }
    }
    sums <- sum
  }
  ticks = ticker(2 ms)
  held = make(channel<FLOAT16[2], BFLOAT16, INT8>, 1)
  held <- (FLOAT16([0.5, 1000]), BFLOAT16(3), INT8(-5))

  counts = make(map<STRING, INT64>)
  reader = open_reader("inputs/table.csv")
  writer = open_writer("text_service/output.txt", append: 0)
  _ = read_lines(reader, 1)
  failures = 0
  for i = range 60 {
    line = read_lines(reader, 1)[0]
    inputs[i % 2] <- len(line)
    ok = scope {
      if i % 7 == 3 { fail("skipping line", i) }
      label = regex_groups(line, '"(.*)"')[1]
      counts[label] += 1
      write_lines(writer, format("{} {}", label, counts[label]))
      if i == 30 {
        print("halfway")
        sleep(0 ms)
      }
    }
    if !ok { failures++ }
  }
  sync_writer(writer)
  <-ticks

  written = read_lines(open_reader("text_service/output.txt"))
  lines = len(written)
  hash = reduce_sum(hash_bucket(written, 1000), keepdims: 0) + <-sums
  halves, coarse, small = <-held
  narrow = FLOAT32(halves[0]) + FLOAT32(halves[1]) + FLOAT32(coarse) + FLOAT32(small)
})sl",
                        Program::Format::kSource);
}

// Attention and a gradient through a loop, with tied weights, a group, a schedule and an average.
struct SequenceLearner : nn::Module {
  explicit SequenceLearner(Builder& b)
      : embedding(add("embedding", nn::Embedding(b, 5, 4))),
        attention(add("attention", nn::TransformerEncoderLayer(b, 4, 2, {.feedforward = 6}))),
        lstm(add("lstm", nn::Lstm(b, 4, 4))),
        head(add("head", nn::Linear(embedding.weight))),
        sgd(*this, {.rate = 0.1,
                    .momentum = 0.5,
                    .groups = {{lstm, 0.05}},
                    .schedule = optim::warm_up(2, optim::cosine_decay(10))}),
        average(*this, 0.5),
        tokens(random_uniform(b, {3, 2}, {0, 5, DType::kInt64})) {}

  void step() const {
    const Var scores = head(lstm(attention(embedding(tokens), {.causal = true})));
    sgd.minimize(cross_entropy(reshape(scores, {6, 5}), reshape(flip(tokens, 0), {6})));
    average.update();
  }

  nn::Embedding embedding;
  nn::TransformerEncoderLayer attention;
  nn::Lstm lstm;
  nn::Linear head;
  optim::Sgd sgd;
  optim::MovingAverage average;
  Var tokens;
};

inline Program save_sequence_state() {
  Builder b;
  const SequenceLearner learner(b);
  b.repeat(3, [&] { learner.step(); });
  learner.state().save(b.constant("inputs/sequence.safetensors"));
  learner.sgd.state().save(b.constant("inputs/sgd.safetensors"));
  learner.average.state().save(b.constant("inputs/average.safetensors"));
  return b.build();
}

inline Program sequence_model() {
  Builder b;
  const SequenceLearner learner(b);
  learner.state().load(b.constant("inputs/sequence.safetensors"));
  learner.sgd.state().load(b.constant("inputs/sgd.safetensors"));
  learner.average.state().load(b.constant("inputs/average.safetensors"));
  b.repeat(4, [&](Var iteration) {
    learner.step();
    mark_halfway(b, iteration == 1);
  });
  b.results("weights", learner.average.weights());
  return b.build();
}

// An imported ONNX model, whose matrix is large enough for a weights file.
inline Program onnx_model() {
  Builder b;
  b.include("net", import_onnx("inputs/net.onnx"));
  Var x = b.var(random_normal(b, {2, 64}));
  b.repeat(4, [&](Var iteration) {
    x.assign(b.call("net", {x})[0]);
    mark_halfway(b, iteration == 1);
  });
  b.result("x", x);
  return b.build();
}

inline std::vector<Job> jobs_since_1_1() {
  std::vector<Job> all = jobs();
  all.insert(all.end(), {{"text_service", text_service, "program.sl"},
                         {"sequence_model", sequence_model, "program.pb"},
                         {"onnx_model", onnx_model, "program.pb", /*weights_beside=*/true}});
  return all;
}

// Multiplies each number from the host by the count of a C++ block, and sends back the running sum.
// It is saved after the host has sent 1, 2 and 3, and has received two sums.
struct RunningSums {
  static constexpr const char* kFolder = "running_sums";

  static Kernels kernels() {
    const auto count = [](const Sender<int64_t>& out, int64_t& next) {
      while (out.send(next)) ++next;
    };
    return Kernels().add_block("count", count, {.restartable = true});
  }

  static Program program() {
    Builder b(kernels());
    const Var counts = b.channel({DType::kInt64});
    const Var in = b.param("in", counts.type()), out = b.param("out", counts.type());
    b.start("count", {counts, 1});
    Var sum = b.var(0);
    b.for_each(in, [&](Var number) {
      sum += number * b.recv(counts);
      b.send(out, {sum}, {.is_copy = true});
    });
    b.close(counts);
    b.close(out);
    return b.build();
  }

  Feeds feeds() const { return {{"in", in}, {"out", out}}; }

  Channel in{{DType::kInt64}};
  Channel out{{DType::kInt64}, 4};
};

}  // namespace sluice::released
