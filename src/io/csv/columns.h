// Finds the columns that a read asks for, by name or by position. Throws Error.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "io/csv/layout.h"
#include "sluice/tensor.h"

namespace sluice::csv {

// Columns that become one matrix: those named, or else those at `positions`, or else all but those
// at `dropped`. A negative position counts from the end.
struct Selection {
  std::optional<std::vector<std::string>> names;
  DType dtype = DType::kFloat64;
  std::optional<std::vector<int64_t>> positions;
  std::vector<int64_t> dropped;
};

class ColumnIndex {
 public:
  explicit ColumnIndex(const Layout& layout);

  bool has_exactly(const std::string& name) const { return exact_.contains(name); }
  // The column with exactly this name, or else a case-insensitive match.
  size_t named(const std::string& name) const;
  std::vector<size_t> select(const Selection& selection) const;

 private:
  size_t at(int64_t position) const;

  size_t width_;
  std::vector<std::string> names_;
  std::unordered_map<std::string, std::vector<size_t>> exact_;
  std::unordered_map<std::string, std::vector<size_t>> in_lower_case_;
};

}  // namespace sluice::csv
