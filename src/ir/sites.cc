#include "ir/sites.h"

#include <fmt/core.h>

#include "base/text.h"
#include "program/excerpt.h"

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

const Source::Position* Sites::position_of(SiteId site) const {
  const auto found = source_->positions.find(sites_[site].message);
  return found == source_->positions.end() ? nullptr : &found->second;
}

std::string Sites::where(SiteId site) const {
  const Site& here = sites_[site];
  if (const Source::Position* position = position_of(site)) return place_text(*source_, *position);
  if (here.op != nullptr && !here.op->origin().empty()) return here.op->origin();
  return source_->name.empty() ? path(site) : source_->name + ": " + path(site);
}

std::string Sites::message(SiteId site, std::string_view severity, std::string_view text) const {
  std::string place = where(site);
  std::string shown;
  if (const Source::Position* whole = position_of(site); whole != nullptr && severity == "error") {
    const Source::Position position = narrowed(*source_, *whole, text);
    place = place_text(*source_, position);
    shown = excerpt(*source_, position);
  }
  std::string result = fmt::format("{}: {}: in block {}: {}{}", place, severity,
                                   quote(block_name(site)), text, shown);
  const proto::OpDesc* op = sites_[site].op;
  if (op != nullptr && !op->origin().empty() && op->origin() != place) {
    result += fmt::format("\n{}: note: the op was built here", op->origin());
  }
  return result;
}

std::string Sites::note(SiteId site, std::string_view text) const {
  const Source::Position* position = position_of(site);
  return fmt::format("{}: note: {}{}", where(site), text,
                     position == nullptr ? "" : excerpt(*source_, *position));
}

}  // namespace sluice
