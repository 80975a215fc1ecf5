// What a cell's text looks like.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "io/csv/records.h"

namespace sluice::csv {

std::string_view trimmed(std::string_view text);

// Whether the text is empty, or a marker such as "NA".
bool is_missing(std::string_view text);

// Accepts a point or a comma as the decimal mark.
bool is_number(std::string_view text);

// Whether the text could name a column, rather than be a value that is damaged or missing.
bool is_word(std::string_view text);

// Whether its one point or comma could separate thousands, as in "1,234".
bool may_be_grouped(std::string_view text);

bool has_adjacent_numbers(const Record& row);
// Whether spaces split it into cells of which two neighbours are numbers.
bool holds_aligned_numbers(std::string_view text);

// Whether its spaces could separate thousands, as in "1 234 567.5".
bool may_be_grouped_by_spaces(std::string_view text);

// The file's decimal mark, if this number shows it unambiguously.
std::optional<char> proven_decimal(std::string_view text);

std::string with_decimal_point(std::string_view text);

}  // namespace sluice::csv
