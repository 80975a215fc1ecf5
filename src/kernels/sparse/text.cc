#include "kernels/sparse/text.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "base/limits.h"
#include "base/memory.h"
#include "io/number.h"
#include "io/output.h"

namespace sluice {
namespace {

// Removes and returns the first word of `line`. Returns an empty view if there is none.
std::string_view take_word(std::string_view& line) {
  constexpr std::string_view kBlanks = " \t\r";
  line.remove_prefix(std::min(line.find_first_not_of(kBlanks), line.size()));
  const std::string_view word = line.substr(0, line.find_first_of(kBlanks));
  line.remove_prefix(word.size());
  return word;
}

template <class T>
T parse_word(std::string_view word) {
  T value{};
  const Parsed outcome = parse_value(word, value);
  if (outcome != Parsed::kOk) fail("{}", explain(outcome, word, kDTypeOf<T>));
  return value;
}

// Other tools write a key as an unsigned number.
int64_t parse_row_key(std::string_view word) {
  uint64_t key = 0;
  return parse_all(word, key) == std::errc{} ? static_cast<int64_t>(key)
                                             : parse_word<int64_t>(word);
}

// Appends a whole stored row, and returns whether the line had its embedding.
bool parse_row_floats(std::string_view line, const RowRules& rules, std::vector<float>& values) {
  const int64_t first = std::ssize(values);
  for (std::string_view word; !(word = take_word(line)).empty();) {
    values.push_back(parse_word<float>(word));
  }
  const int64_t floats = std::ssize(values) - first;
  if (floats != rules.short_floats() && floats != rules.full_floats()) {
    fail("{} numbers follow the key, but a row of this table has {}, or {} with its embedding",
         floats, rules.short_floats(), rules.full_floats());
  }
  checked_bytes(DType::kFloat32, {first + rules.full_floats()});
  values.resize(first + rules.full_floats());
  return floats == rules.full_floats();
}

}  // namespace

void write_row_text(const std::filesystem::path& file, const RowRules& rules,
                    const RowTensors& rows) {
  rows.check(rules);
  const std::span<const int64_t> keys = rows.keys.values<int64_t>();
  std::vector<int64_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return keys[i]; });
  OutputFile output(file);
  std::string line;
  for (const int64_t i : order) {
    line = std::to_string(keys[i]);
    for (const float value : rows.row(rules, i)) line += fmt::format(" {}", value);
    output.write(line += '\n');
  }
  output.commit();
}

RowTensors read_row_text(InputFile file, const RowRules& rules) {
  const std::string text = file.read_rest(limits::kTensorBytes);
  MemoryCharge charge;
  charge.set(std::ssize(text));
  std::vector<int64_t> keys;
  std::vector<float> values;
  std::vector<bool> embedded;
  std::string_view rest = without_bom(text);
  for (int64_t number = 1; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    const std::string_view key = take_word(line);
    if (key.empty()) continue;
    charge.add(static_cast<int64_t>(sizeof(int64_t) + rules.full_floats() * sizeof(float)));
    try {
      keys.push_back(parse_row_key(key));
      embedded.push_back(parse_row_floats(line, rules, values));
    } catch (const Error& error) {
      fail<InvalidInput>("{}:{}: {}", file.name(), number, error.what());
    }
  }
  const int64_t count = std::ssize(keys);
  return {Tensor({count}, keys), Tensor({count, rules.full_floats()}, values),
          Tensor({count}, embedded)};
}

}  // namespace sluice
