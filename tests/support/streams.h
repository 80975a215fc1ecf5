// Builds small pipelines over integers, runs them, and returns what came out.
#pragma once

#include <gmock/gmock.h>

#include <numeric>
#include <string>
#include <vector>

#include "sluice/executor.h"
#include "sluice/kernels.h"
#include "sluice/stream.h"
#include "support/outcome.h"

namespace sluice::streams {

using Ints = std::vector<int64_t>;

inline Ints ints_from(int64_t first, int64_t last) {
  Ints values(last - first);
  std::iota(values.begin(), values.end(), first);
  return values;
}

template <class T>
std::vector<T> sorted(std::vector<T> values) {
  std::sort(values.begin(), values.end());
  return values;
}

// The vector 0, 1, ..., count - 1.
inline Var ids(Builder& b, const Operand& count) { return b.apply("range", {0, count, 1}); }

inline Stream endless(Builder& b) {
  return Stream::generate(b, {DType::kInt64}, [&b](const Stream::Yield& yield) {
    b.repeat(INT64_MAX, [&](Var turn) { yield({turn}); });
  });
}

inline Var noise(Builder& b) {
  return b.apply("random_uniform", b.random_keys(), {{"dtype", DType::kInt64}, {"high", 0x1p53}});
}

// A list of tensors that grows as the program runs.
class Record {
 public:
  Record(Builder& b, const Type& item)
      : list_(b.var(b.apply_all("sequence_empty", {}, {}, {Type::list(item)})[0])) {}

  void add(const Var& item) const { apply_to({list_}, "sequence_insert", {list_, item}); }
  void add_all(const Stream& stream) const {
    stream.for_each([&](const std::vector<Var>& values) { add(values[0]); });
  }
  void finish(std::string_view name = "items") const { list_.builder().result(name, list_); }

 private:
  Var list_;
};

// The result "items" holds each item's first value, for each of `epochs` loops.
inline Program collecting(Builder& b, const Stream& stream, int epochs = 1) {
  const Record record(b, stream.types()[0]);
  b.repeat(epochs, [&] { record.add_all(stream); });
  record.finish();
  return b.build();
}

inline Results run(const Program& program, Feeds feeds = {}, int workers = 2, uint64_t seed = 0) {
  return Executor({.workers = workers, .log_level = LogLevel::kOff})
      .run(program, std::move(feeds), {.seed = seed});
}

inline Ints flattened(const Value& list) {
  Ints all;
  for (const Value& item : list.items()) {
    for (const int64_t value : item.tensor().values<int64_t>()) all.push_back(value);
  }
  return all;
}

inline Ints sizes_of(const Value& list) {
  Ints sizes;
  for (const Value& item : list.items()) sizes.push_back(item.tensor().count());
  return sizes;
}

inline Ints collected(Builder& b, const Stream& stream, int epochs = 1) {
  return flattened(run(collecting(b, stream, epochs))["items"]);
}

// Equal parts of what several epochs gave.
inline std::vector<Ints> by_epoch(const Ints& all, int epochs) {
  std::vector<Ints> parts;
  const int64_t each = std::ssize(all) / epochs;
  for (auto part = all.begin(); std::ssize(parts) < epochs; part += each) {
    parts.emplace_back(part, part + each);
  }
  return parts;
}

// Has the kernel "reject"(x, bad), which gives x and fails if it equals `bad`.
inline Kernels rejecting() {
  return Kernels().add("reject", [](int64_t x, int64_t bad) {
    if (x == bad) throw std::runtime_error("item " + std::to_string(x) + " is damaged");
    return x;
  });
}

}  // namespace sluice::streams

#define EXPECT_THROWS_WITH(E, statement, text) \
  EXPECT_THAT(::sluice::outcome_of<E>([&] { statement; }), ::testing::HasSubstr(text))
