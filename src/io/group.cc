#include "io/group.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/text.h"
#include "io/npz.h"
#include "io/safetensors.h"
#include "io/stored.h"

namespace sluice {
namespace {

// Unlike ==, this treats a NaN as equal to itself.
bool same_contents(const Tensor& a, const Tensor& b) {
  if (a.dtype() == DType::kString) return a == b;
  return a.shape() == b.shape() && bytes_of(a) == bytes_of(b);
}

// The stored tensors that stand for a member: the one with its name, and then those of its aliases.
std::vector<std::string> sources_of(const Member& member, const std::string& prefix,
                                    const GroupReader& reader,
                                    std::span<const std::string> stored) {
  std::vector<std::string> sources;
  auto try_name = [&](const std::string& name) {
    std::string source = reader.stored_name(prefix + name);
    if (std::ranges::binary_search(stored, source)) sources.push_back(std::move(source));
  };
  try_name(member.name);
  std::ranges::for_each(member.aliases, try_name);
  return sources;
}

}  // namespace

std::unique_ptr<GroupReader> open_group(InputFile& input) {
  const std::optional<FileFormat> named = format_by_name(input.name());
  const bool is_npz = named ? named == FileFormat::kNpz : starts_like_zip(input.peek(9));
  return is_npz ? open_npz(input) : std::make_unique<SafetensorsReader>(input);
}

std::vector<Tensor> read_named(const InputFile& input, GroupReader& reader,
                               std::span<const std::string> names) {
  const std::vector<std::string> stored = reader.names();
  std::vector<std::string> distinct;
  std::map<std::string, size_t> places;
  for (const std::string& name : names) {
    const std::string source = reader.stored_name(name);
    if (!std::ranges::binary_search(stored, source)) {
      const auto prefixed = std::ranges::find_if(
          stored, [&](const std::string& other) { return other.ends_with("." + name); });
      input.refuse(fmt::format(
          "no tensor {}{}", quote(name),
          prefixed == stored.end() ? suggest(name, stored) : "; the file has " + quote(*prefixed)));
    }
    if (places.emplace(source, distinct.size()).second) distinct.push_back(source);
  }
  const std::vector<Tensor> read = reader.read_distinct(distinct);
  std::vector<Tensor> tensors;
  tensors.reserve(names.size());
  for (const std::string& name : names) tensors.push_back(read[places[reader.stored_name(name)]]);
  return tensors;
}

std::vector<Tensor> read_group_members(const InputFile& input, GroupReader& reader,
                                       std::span<const Member> members, const std::string& group) {
  const std::vector<std::string> stored = reader.names();
  const bool prefixed =
      !members.empty() && !sources_of(members[0], group + ".", reader, stored).empty();
  const std::string prefix = prefixed ? group + "." : "";
  std::vector<std::string> names;
  std::vector<size_t> owners;  // For each of `names`, the member that it is read for.
  for (size_t i = 0; i < members.size(); ++i) {
    std::vector<std::string> sources = sources_of(members[i], prefix, reader, stored);
    if (sources.empty() && members[i].optional) continue;
    if (sources.empty()) sources = {prefix + members[i].name};  // To be reported as missing.
    names.insert(names.end(), sources.begin(), sources.end());
    owners.resize(names.size(), i);
  }
  std::vector<Tensor> read = read_named(input, reader, names);
  std::vector<Tensor> tensors(members.size());
  for (size_t i = 0, first = 0; i < names.size(); ++i) {
    // Each tensor is released once converted, so that the group is never in memory twice.
    const Tensor tensor =
        conform(input, std::exchange(read[i], {}), members[owners[i]].type, quote(names[i]));
    if (i == 0 || owners[i] != owners[i - 1]) {
      first = i;
      tensors[owners[i]] = tensor;
    } else if (!same_contents(tensor, tensors[owners[i]])) {
      input.refuse(fmt::format("{} and {} are tied, but the file holds different values for them",
                               quote(names[first]), quote(names[i])));
    }
  }
  // An unused tensor suggests a different model, whose weights would load in part and work badly.
  const std::set<std::string_view> used(names.begin(), names.end());
  for (const std::string& name : stored) {
    if (!name.starts_with(prefix) || used.contains(name)) continue;
    input.refuse(
        fmt::format("the file also holds {}, which the group has no place for", quote(name)));
  }
  return tensors;
}

}  // namespace sluice
