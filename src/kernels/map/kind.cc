#include "kernels/map/kind.h"

#include <algorithm>

#include "io/number.h"
#include "tensor/dtype.h"

namespace sluice {

std::optional<MapKind> MapKind::parse(std::string_view kind) {
  if (!kind.starts_with("map<")) return std::nullopt;
  std::string_view rest = kind;
  const auto next_word = [&] {
    constexpr std::string_view kPunctuation = "<>[], ";
    const std::string_view word = rest.substr(0, rest.find_first_of(kPunctuation));
    rest.remove_prefix(std::min(rest.find_first_not_of(kPunctuation, word.size()), rest.size()));
    return word;
  };
  next_word();
  const DType key = next_word() == "STRING" ? DType::kString : DType::kInt64;
  const auto* row = std::ranges::find(kDTypeRows, next_word(), &DTypeRow::name);
  if (row == kDTypeRows.end()) return std::nullopt;
  Shape shape;
  for (int64_t size = 0; shape.rank() < Shape::kMaxRank; shape.push_back(size)) {
    if (parse_all(next_word(), size) != std::errc{} || size < -1) break;
  }
  // Comparing with the canonical spelling catches anything that was skipped or misparsed.
  const MapKind parsed{key, Type(kDTypes[row - kDTypeRows.begin()], shape)};
  return parsed.name() == kind ? std::optional(parsed) : std::nullopt;
}

std::optional<MapKind> MapKind::of(const Type& type) {
  return type.kind() == Type::Kind::kResource ? parse(type.resource_kind()) : std::nullopt;
}

std::string MapKind::name() const {
  return "map<" + to_string(Type(key)) + ", " + to_string(value) + ">";
}

}  // namespace sluice
