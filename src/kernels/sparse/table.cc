#include "kernels/sparse/table.h"

#include <algorithm>

#include "base/fail.h"
#include "kernels/sparse/settings.h"

namespace sluice {

void RowTensors::check(const RowRules& rules) const {
  const Shape vector{keys.count()};
  const Shape matrix{keys.count(), rules.full_floats()};
  if (keys.shape() != vector || values.shape() != matrix || embedded.shape() != vector) {
    fail("the keys, rows and flags have the shapes {}, {} and {}, not {}, {} and {}",
         to_string(keys.shape()), to_string(values.shape()), to_string(embedded.shape()),
         to_string(vector), to_string(matrix), to_string(vector));
  }
}

std::span<const float> RowTensors::row(const RowRules& rules, int64_t i) const {
  const int64_t floats = embedded.values<bool>()[i] ? rules.full_floats() : rules.short_floats();
  return values.values<float>().subspan(i * rules.full_floats(), floats);
}

int64_t SparseTable::bytes_of(const Row& row) {
  constexpr int64_t kNodeAndBucket = 80;
  return kNodeAndBucket + static_cast<int64_t>(row.capacity() * sizeof(float));
}

SparseTable::Rows::iterator SparseTable::add_row(int64_t key, Row row) {
  const auto old = rows_.find(key);
  charge_.add(bytes_of(row) - (old == rows_.end() ? 0 : bytes_of(old->second)));
  return rows_.insert_or_assign(key, std::move(row)).first;
}

void SparseTable::pull(std::span<const int64_t> keys, bool create, float* records) {
  for (const int64_t key : keys) {
    auto found = rows_.find(key);
    if (found == rows_.end() && create) {
      found = add_row(key, rules_.create(key_.with(key)));
    }
    if (found != rows_.end()) rules_.select(found->second, records);
    records += rules_.pulled_floats();
  }
}

void SparseTable::push(std::span<const int64_t> keys, const float* records) {
  const int64_t floats = rules_.pushed_floats();
  // Sorted by key and then position, so that equal keys are added up in the order given.
  std::vector<std::pair<int64_t, const float*>> pushed(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) pushed[i] = {keys[i], records + i * floats};
  std::ranges::sort(pushed);
  std::vector<float> total;
  for (auto next = pushed.begin(); next != pushed.end();) {
    const int64_t key = next->first;
    total.assign(next->second, next->second + floats);
    while (++next != pushed.end() && next->first == key) rules_.merge(total.data(), next->second);
    const RandomKey random = key_.with(key);
    auto found = rows_.find(key);
    if (found == rows_.end()) {
      if (!rules_.admits(total.data(), Random(random, pushes_).uniform())) continue;
      found = add_row(key, rules_.create(random));
    }
    const int64_t bytes = bytes_of(found->second);
    rules_.update(found->second, total.data(), random);
    charge_.add(bytes_of(found->second) - bytes);
  }
  ++pushes_;
}

int64_t SparseTable::shrink() {
  const int64_t before = size();
  for (auto row = rows_.begin(); row != rows_.end();) {
    const bool deleted = rules_.shrink(row->second);
    if (deleted) charge_.add(-bytes_of(row->second));
    row = deleted ? rows_.erase(row) : std::next(row);
  }
  return before - size();
}

RowTensors SparseTable::collect(FunctionRef<int64_t(const Row&)> floats) const {
  std::vector<int64_t> keys;
  for (const auto& [key, row] : rows_) {
    if (floats(row) > 0) keys.push_back(key);
  }
  std::ranges::sort(keys);
  const int64_t count = std::ssize(keys);
  RowTensors result{Tensor({count}, keys),
                    Tensor::zeros(DType::kFloat32, {count, rules_.full_floats()}),
                    Tensor::zeros(DType::kBool, {count})};
  for (int64_t i = 0; i < count; ++i) {
    const Row& row = rows_.at(keys[i]);
    const int64_t taken = floats(row);
    std::copy_n(row.begin(), taken,
                writable_elements<float>(result.values) + i * rules_.full_floats());
    writable_elements<bool>(result.embedded)[i] = taken == rules_.full_floats();
  }
  return result;
}

RowTensors SparseTable::export_rows(SparseSaveMode mode) {
  RowTensors result = collect([&](const Row& row) -> int64_t {
    if (!rules_.belongs_in_save(row, mode)) return 0;
    return rules_.saves_embedding(row) ? rules_.full_floats() : rules_.short_floats();
  });
  for (const int64_t key : result.keys.values<int64_t>()) RowRules::mark_saved(rows_.at(key), mode);
  return result;
}

void SparseTable::import_rows(const RowTensors& rows) {
  rows.check(rules_);
  for (int64_t i = 0; i < rows.keys.count(); ++i) {
    const std::span<const float> row = rows.row(rules_, i);
    add_row(rows.keys.values<int64_t>()[i], Row(row.begin(), row.end()));
  }
}

std::vector<Tensor> SparseTable::save() const {
  const auto [names, values] = save_accessor(rules_.accessor());
  const RowTensors rows = collect([](const Row& row) -> int64_t { return std::ssize(row); });
  return {names,       values,       static_cast<int64_t>(key_.bits()), pushes_, rows.keys,
          rows.values, rows.embedded};
}

Value SparseTable::restore(const std::vector<Tensor>& saved) {
  if (saved.size() != 7) fail("a saved sparse table is 7 tensors, not {}", saved.size());
  Value value = make_resource<SparseTable>(restore_accessor(saved[0], saved[1]),
                                           RandomKey(saved[2].item<int64_t>()));
  auto& table = static_cast<SparseTable&>(*Access::object(value));
  table.pushes_ = saved[3].item<int64_t>();
  table.import_rows({saved[4], saved[5], saved[6]});
  return value;
}

}  // namespace sluice
