// Learns which users click on which items, from their 64-bit ids alone. Several trainers pull rows
// from a parameter server and push gradients back, without waiting for each other.
#include <sluice/ops.h>
#include <sluice/parameter_server.h>

#include "example.h"

namespace {

using sluice::Var;

struct Visits {
  Var ids;      // [visits, 2]: a user and an item.
  Var clicked;  // [visits]: 1 or 0.
};

// Made-up traffic: each user and item has one of two tastes, and equal tastes make a click. No id
// says anything by itself, so the model does better than half only through its embeddings.
Visits draw_visits(sluice::Builder& b, const sluice::Operand& count) {
  const auto draw_ids = [&](double first, double last) {
    const Var numbers = random_uniform(b, {count}, {first, last, sluice::DType::kInt64});
    return hash_bucket(numbers, INT64_MAX);
  };
  const Var users = draw_ids(0, 300), items = draw_ids(300, 500);
  const Var clicked = hash_bucket(users, 2) == hash_bucket(items, 2);
  return {sluice::stack({users, items}, 1), sluice::cast<float>(clicked)};
}

// A factorization machine: the two weights, plus the dot product of the two embeddings.
Var click_logits(const sluice::PulledRows& rows) {
  const Var match = gather(rows.embeddings, 0, 1) * gather(rows.embeddings, 1, 1);
  return reduce_sum(rows.w, {.axes = {1}}) + reduce_sum(match, {.axes = {1}});
}

}  // namespace

int main(int argc, char** argv) {
  using namespace sluice;
  Builder b;
  const Var shards = b.param("shards", 4), trainers = b.param("trainers", 2);
  const Var steps = b.param("steps", 150), batch = b.param("batch", 256);
  const Var table = b.param("table", "");  // A file to save the rows to.

  const SparseRule adam{.kind = SparseRule::kAdam, .rate = 0.02, .initial_range = 0.05};
  const ParameterServer server(b, {.embedding = adam, .embedx_threshold = 2}, {.shards = shards});
  b.scope([&] {
    b.repeat(trainers, [&] {
      b.go("trainer", [&] {
        b.repeat(steps, [&] {
          const auto [ids, clicked] = draw_visits(b, batch);
          const PulledRows rows = server.pull(ids);
          const Var logits = click_logits(rows);
          const Var loss = reduce_sum(softplus(logits) - logits * clicked);
          const std::vector<Var> slopes = gradients(loss, {rows.w, rows.embeddings});
          server.push(ids, {.clicks = unsqueeze(clicked, 1),
                            .w_gradients = slopes[0],
                            .embedding_gradients = slopes[1]});
        });
      });
    });
  });

  const auto [ids, clicked] = draw_visits(b, 2000);
  const Var logits = click_logits(server.pull(ids, {.create = false}));
  b.result("accuracy", reduce_mean(cast<float>(cast<float>(logits > 0) == clicked)));
  b.result("deleted", server.shrink());
  b.result("rows", server.size());
  b.if_else(table != b.constant(""), [&] { server.save(table); });
  server.stop();
  return run_or_save(b.build(), argc, argv);
}
