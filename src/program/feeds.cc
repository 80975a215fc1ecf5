#include "sluice/feeds.h"

#include <map>
#include <utility>

#include "base/fail.h"
#include "base/text.h"
#include "io/formats.h"
#include "io/group.h"
#include "io/parse.h"

namespace sluice {
namespace {

// The indices of the variables that a name selects.
struct Chosen {
  std::vector<size_t> places;
  bool is_group = false;
};

template <class Variables, class NameOf>
Chosen choose(const Variables& variables, NameOf name_of, const std::string& name,
              std::string_view noun) {
  Chosen group{.is_group = true};
  std::vector<std::string> names;
  for (const auto& variable : variables) {
    const std::string& full = std::invoke(name_of, variable);
    if (full == name) return {{names.size()}};
    if (full.starts_with(name + ".")) group.places.push_back(names.size());
    names.push_back(full);
  }
  if (!group.places.empty()) return group;
  std::vector<std::string> heads;
  for (const std::string& full : names) {
    const std::string head = full.substr(0, full.find('.'));
    if (heads.empty() || heads.back() != head) heads.push_back(head);
  }
  std::string hint = suggest(name, heads);
  if (hint.empty()) hint = suggest(name, names);
  if (hint.empty()) hint = heads.empty() ? "; it has none" : "; it has " + join(heads);
  fail<InvalidInput>("the program has no {} {}{}", noun, quote(name), hint);
}

Value load_list(InputFile input, const Type& item) {
  if (!holds_a_group(format_of(input))) input.refuse("a list needs a safetensors or .npz file");
  const std::unique_ptr<GroupReader> reader = open_group(input);
  std::vector<std::string> names = reader->names();
  for (size_t i = 0; i < names.size(); ++i) names[i] = std::to_string(i);
  std::vector<Value> items;
  for (Tensor& tensor : read_named(input, *reader, names)) {
    items.emplace_back(
        conform(input, std::exchange(tensor, {}), item, fmt::format("item {}", items.size())));
  }
  return Value::list(std::move(items));
}

Feeds load_chosen(const std::vector<Program::Variable>& params, const Chosen& chosen,
                  const std::string& name, InputFile input, LoadOptions options) {
  const Type& type = params[chosen.places[0]].type;
  if (!chosen.is_group) {
    if (type.kind() == Type::Kind::kList && type.elements()[0].is_tensor()) {
      return {{name, load_list(std::move(input), type.elements()[0])}};
    }
    options.type = type;
    return {{name, read_tensor(std::move(input), options, name)}};
  }
  if (!options.names.empty() || picks_positions(options))
    input.refuse("a group's members choose their columns by their own names");
  std::vector<Member> members;
  std::map<std::string, size_t> member_of;  // Tied params share one.
  for (const size_t place : chosen.places) {
    const Program::Variable& param = params[place];
    if (!param.type.is_tensor()) input.refuse(quote(param.name) + " is not a tensor");
    const std::string within = param.name.substr(name.size() + 1);
    if (const auto tie = member_of.find(param.tied_to); tie != member_of.end()) {
      member_of[param.name] = tie->second;
      members[tie->second].aliases.push_back(within);
    } else {
      member_of[param.name] = members.size();
      members.push_back({.name = within, .type = param.type, .optional = param.optional});
    }
  }
  const std::vector<Tensor> tensors = read_members(std::move(input), members, name, options.csv);
  Feeds feeds;
  for (const auto& [param, member] : member_of) {
    if (tensors[member].has_value()) feeds[param] = tensors[member];
  }
  return feeds;
}

}  // namespace

Value parse_feed(const std::vector<Program::Variable>& params, const std::string& name,
                 std::string_view text) {
  const Chosen chosen = choose(params, &Program::Variable::name, name, "param");
  if (chosen.is_group)
    fail<InvalidInput>("the feed {} is a group, which comes from a @FILE", quote(name));
  const Type& type = params[chosen.places[0]].type;
  try {
    return parse_text(text, type);
  } catch (const Error& error) {
    fail<InvalidInput>("the feed {} is {}: {}{}", quote(name), to_string(type), error.what(),
                       format_by_name(text) ? "; write @ before a file's name" : "");
  }
}

Feeds load_feeds(const std::vector<Program::Variable>& params, const std::string& name,
                 const std::filesystem::path& file, const LoadOptions& options) {
  const Chosen chosen = choose(params, &Program::Variable::name, name, "param");
  try {
    return load_chosen(params, chosen, name, InputFile(file), options);
  } catch (const Error& error) {
    fail<InvalidInput>("the feed {}: {}", quote(name), error.what());
  }
}

void check_fetch(const std::vector<Program::Variable>& results, const std::string& name,
                 const std::filesystem::path& file) {
  const Chosen chosen = choose(results, &Program::Variable::name, name, "result");
  try {
    for (const size_t place : chosen.places) {
      const Type& type = results[place].type;
      const bool is_list = type.kind() == Type::Kind::kList;
      check_storable(file, is_list ? type.elements()[0] : type, chosen.is_group || is_list);
    }
    // Opening a named pipe would wait for its reader, and closing it would end the reader's input.
    std::error_code ignored;
    if (!std::filesystem::is_fifo(file, ignored)) const AtomicFile trial(file);
  } catch (const Error& error) {
    fail<InvalidInput>("cannot fetch {}: {}", quote(name), error.what());
  }
}

void save_results(const Results& results, const std::string& name,
                  const std::filesystem::path& file) {
  const Chosen chosen = choose(results, &Results::Entry::first, name, "result");
  NamedTensors group;
  for (const size_t place : chosen.places) {
    const auto& [full, value] = results.begin()[static_cast<ptrdiff_t>(place)];
    const std::string member = chosen.is_group ? full.substr(name.size() + 1) : "";
    if (value.kind() != Type::Kind::kList) {
      if (!chosen.is_group) return save_tensor(file, value.tensor(), name);
      group.emplace_back(member, value.tensor());
      continue;
    }
    for (size_t i = 0; i < value.items().size(); ++i) {
      group.emplace_back(fmt::format("{}{}{}", member, member.empty() ? "" : ".", i),
                         value.items()[i].tensor());
    }
  }
  save_group(file, group);
}

}  // namespace sluice
