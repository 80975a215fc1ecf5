#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "program/body.h"

namespace sluice {

using SiteId = uint32_t;

// A block, or a param, result, op or select case within one.
struct Site {
  SiteId parent;  // Itself, for a block.
  uint32_t block;
  std::string_view field;  // The parent's repeated field that holds it.
  int index;
  const void* message;
  const proto::OpDesc* op;  // Itself or the nearest op around it; null if there is none.
};

// The places in a program that messages can point at.
class Sites {
 public:
  explicit Sites(std::shared_ptr<const Source> source) : source_(std::move(source)) {}

  // Blocks are numbered as they are added: those of the source, and then users' C++ blocks.
  SiteId add_block(const proto::BlockDesc& block);
  SiteId add(SiteId parent, std::string_view field, int index, const void* message);
  SiteId add_op(SiteId parent, std::string_view field, int index, const proto::OpDesc& op);

  const Source& source() const { return *source_; }
  const std::shared_ptr<const Source>& shared_source() const { return source_; }
  bool is_in_source_language() const { return !source_->text.empty(); }
  const Site& operator[](SiteId site) const { return sites_[site]; }
  const std::string& block_name(SiteId site) const;

  // As "main/ops[3]/cases[1]".
  std::string path(SiteId site) const;
  // The file, line and column if known; else the builder's C++ line; else the path.
  std::string where(SiteId site) const;
  // `WHERE: SEVERITY: in block "NAME": MESSAGE`, and the builder's line if WHERE is not that. An
  // error in the source language shows its line too.
  std::string message(SiteId site, std::string_view severity, std::string_view text) const;
  // `WHERE: note: TEXT`, for after an error.
  std::string note(SiteId site, std::string_view text) const;

 private:
  const Source::Position* position_of(SiteId site) const;

  std::shared_ptr<const Source> source_;
  std::vector<const proto::BlockDesc*> blocks_;
  std::vector<Site> sites_;
};

}  // namespace sluice
