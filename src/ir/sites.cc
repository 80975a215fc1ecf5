#include "ir/sites.h"

#include <fmt/core.h>

#include "base/text.h"

namespace sluice {

SiteId Sites::add_block(const proto::BlockDesc& block) {
  const auto id = static_cast<SiteId>(sites_.size());
  const auto index = static_cast<uint32_t>(blocks_.size());
  blocks_.push_back(&block);
  sites_.push_back({id, index, "blocks", static_cast<int>(index), &block, nullptr});
  return id;
}

SiteId Sites::add(SiteId parent, std::string_view field, int index, const void* message) {
  sites_.push_back({parent, sites_[parent].block, field, index, message, sites_[parent].op});
  return sites_.size() - 1;
}

SiteId Sites::add_op(SiteId parent, std::string_view field, int index, const proto::OpDesc& op) {
  const SiteId site = add(parent, field, index, &op);
  sites_[site].op = &op;
  return site;
}

const std::string& Sites::block_name(SiteId site) const {
  return blocks_[sites_[site].block]->name();
}

std::string Sites::path(SiteId site) const {
  const Site& here = sites_[site];
  if (here.parent == site) {
    return block_name(site).empty() ? fmt::format("blocks[{}]", here.index) : block_name(site);
  }
  return fmt::format("{}/{}[{}]", path(here.parent), here.field, here.index);
}

std::string Sites::where(SiteId site) const {
  const Site& here = sites_[site];
  if (const auto found = source_->positions.find(here.message); found != source_->positions.end()) {
    return fmt::format("{}:{}:{}", source_->name, found->second.line, found->second.column);
  }
  if (here.op != nullptr && !here.op->origin().empty()) return here.op->origin();
  return source_->name.empty() ? path(site) : source_->name + ": " + path(site);
}

std::string Sites::message(SiteId site, std::string_view severity, std::string_view text) const {
  const std::string place = where(site);
  std::string result =
      fmt::format("{}: {}: in block {}: {}", place, severity, quote(block_name(site)), text);
  const proto::OpDesc* op = sites_[site].op;
  if (op != nullptr && !op->origin().empty() && op->origin() != place) {
    result += fmt::format("\n{}: note: the op was built here", op->origin());
  }
  return result;
}

}  // namespace sluice
