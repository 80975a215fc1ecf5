#include "io/csv/columns.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "io/csv/cells.h"
#include "io/utf8.h"

namespace sluice::csv {
namespace {

std::string list_of_names(std::span<const std::string> names) {
  constexpr size_t kMostListed = 12;
  std::vector<std::string> shown;
  for (const std::string& name : names.first(std::min(names.size(), kMostListed))) {
    shown.push_back(quote(name));
  }
  return join(shown) + (names.size() > kMostListed ? ", ..." : "");
}

}  // namespace

ColumnIndex::ColumnIndex(const Layout& layout) : width_(layout.width), names_(layout.names) {
  for (size_t column = 0; column < names_.size(); ++column) {
    exact_[names_[column]].push_back(column);
    in_lower_case_[lower_case(names_[column])].push_back(column);
  }
}

size_t ColumnIndex::named(const std::string& name) const {
  if (names_.empty()) fail("there is no header to find {} in", quote(name));
  auto only = [&](const std::vector<size_t>& found) {
    if (found.size() == 1) return found[0];
    fail("columns {} and {} are both named {}", found[0] + 1, found[1] + 1, quote(name));
  };
  if (const auto found = exact_.find(name); found != exact_.end()) return only(found->second);
  const auto found = in_lower_case_.find(lower_case(trimmed(name)));
  if (found != in_lower_case_.end()) return only(found->second);
  if (!std::ranges::all_of(names_, is_utf8)) fail("the header is not UTF-8; save it as UTF-8");
  const std::string nearest = suggest(name, names_);
  fail("no column {}{}", quote(name),
       nearest.empty() ? "; the header has " + list_of_names(names_) : nearest);
}

size_t ColumnIndex::at(int64_t position) const {
  const auto width = static_cast<int64_t>(width_);
  if (position < -width || position >= width) {
    fail("no column at position {}: the table has {}, and the first is at 0{}", position,
         counted(width, "column"),
         width == 1 ? "; if spaces separate the columns, set the option aligned" : "");
  }
  return position < 0 ? position + width : position;
}

std::vector<size_t> ColumnIndex::select(const Selection& selection) const {
  std::vector<size_t> columns;
  if (selection.names) {
    for (const std::string& name : *selection.names) columns.push_back(named(name));
  } else if (selection.positions) {
    for (const int64_t position : *selection.positions) columns.push_back(at(position));
  } else {
    std::vector<bool> dropped(width_);
    for (const int64_t position : selection.dropped) dropped[at(position)] = true;
    for (size_t column = 0; column < width_; ++column) {
      if (!dropped[column]) columns.push_back(column);
    }
  }
  return columns;
}

}  // namespace sluice::csv
