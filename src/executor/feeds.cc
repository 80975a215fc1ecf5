#include "executor/feeds.h"

#include <algorithm>

#include "base/fail.h"
#include "base/hash.h"
#include "base/text.h"
#include "executor/typed_channel.h"

namespace sluice {

uint32_t find_entry(const Plan& plan, const std::string& name) {
  const auto found = plan.block_index.find(name);
  if (found != plan.block_index.end()) return found->second;
  fail<InvalidInput>("the program has no block {}{}", quote(name),
                     suggest(name, plan.blocks, &BlockPlan::name));
}

std::vector<Value> bind_feeds(const BlockPlan& block, Feeds feeds) {
  std::vector<Value> arguments;
  std::vector<std::string> missing;
  for (const Declared& param : block.params) {
    auto feed = feeds.extract(param.name);
    if (feed.empty()) {
      if (!param.initial.has_value()) {
        missing.push_back(fmt::format("{} ({})", quote(param.name), to_string(param.type)));
      }
      arguments.emplace_back(param.initial);
      continue;
    }
    try {
      arguments.push_back(conform(std::move(feed.mapped()), param.type));
    } catch (const Error& error) {
      fail<InvalidInput>("the feed {} must be {}, but {}", quote(param.name), to_string(param.type),
                         error.what());
    }
  }
  // A misspelt feed also leaves one missing, and is the better thing to report.
  if (!feeds.empty()) {
    const std::string& name = feeds.begin()->first;
    fail<InvalidInput>("block {} has no param {}{}", quote(block.name), quote(name),
                       suggest(name, block.params, [](const auto& param) { return param.name; }));
  }
  if (!missing.empty()) {
    fail<InvalidInput>("block {} needs a feed for {}", quote(block.name), join(missing));
  }
  return arguments;
}

uint64_t digest(const Value& value) {
  Hasher hasher;
  if (value.kind() == Type::Kind::kList) {
    for (const Value& item : value.items()) hasher.add(static_cast<int64_t>(digest(item)));
  } else if (value.kind() == Type::Kind::kTensor) {
    const Tensor& tensor = value.tensor();
    hasher.add(static_cast<int64_t>(tensor.dtype()));
    for (const int64_t size : tensor.shape()) hasher.add(size);
    if (tensor.dtype() != DType::kString) {
      hasher.add({elements<char>(tensor), byte_count(tensor)});
    } else {
      for (const std::string& text : tensor.values<std::string>()) {
        hasher.add(std::ssize(text));
        hasher.add(text);
      }
    }
  }
  return hasher.digest();
}

}  // namespace sluice
