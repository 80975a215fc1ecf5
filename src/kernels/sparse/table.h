#pragma once

#include <unordered_map>

#include "base/function_ref.h"
#include "kernels/sparse/row.h"
#include "tensor/resource.h"

namespace sluice {

// Stored rows as plain tensors, which can be sent, joined and saved.
struct RowTensors {
  // Throws Error unless the tensors have the shapes below.
  void check(const RowRules& rules) const;
  // What row `i` holds.
  std::span<const float> row(const RowRules& rules, int64_t i) const;

  Tensor keys;      // INT64 [n].
  Tensor values;    // FLOAT32 [n, full_floats()], with zeros for a missing embedding.
  Tensor embedded;  // BOOL [n]: whether the row has its embedding.
};

class SparseTable final : public Resource {
 public:
  static constexpr const char* kKind = "sparse_table";

  // A row's initial weights depend on `key` and its own key alone, and so not on its shard.
  SparseTable(const SparseAccessor& accessor, RandomKey key) : rules_(accessor), key_(key) {}

  const RowRules& rules() const { return rules_; }
  int64_t size() const { return std::ssize(rows_); }

  // `records` holds one record per key. For pull(), they must start as zeros.
  void pull(std::span<const int64_t> keys, bool create, float* records);
  void push(std::span<const int64_t> keys, const float* records);
  // Returns the number of rows deleted.
  int64_t shrink();

  // Exports the rows in key order.
  RowTensors export_rows(SparseSaveMode mode);
  void import_rows(const RowTensors& rows);

  std::vector<Tensor> save() const override;
  static Value restore(const std::vector<Tensor>& saved);

 private:
  using Row = RowRules::Row;
  using Rows = std::unordered_map<int64_t, Row>;

  // `floats` says how much of a row to take: none, the short form or all.
  RowTensors collect(FunctionRef<int64_t(const Row&)> floats) const;

  static int64_t bytes_of(const Row& row);
  // Replaces any row with the same key.
  Rows::iterator add_row(int64_t key, Row row);

  RowRules rules_;
  RandomKey key_;
  // Seeds the admission draw, so that a rejected key has a fresh chance at each push.
  int64_t pushes_ = 0;
  Rows rows_;
  MemoryCharge charge_;
};

}  // namespace sluice
