#include "language/captures.h"

#include <optional>
#include <utility>

#include "base/text.h"

namespace sluice::language {

bool Captures::is_known(const std::string& name) const {
  return known_.contains(name) || (outer_ != nullptr && outer_->is_known(name));
}

void Captures::read(const std::string& name, Position position) {
  if (!first_uses_.empty()) first_uses_.back().try_emplace(name, position);
  take(name, position);
}

// A read, or a capture. Bodies that a loop starts may each change their own copy.
void Captures::take(const std::string& name, Position position) {
  if (const auto lost = written_by_bodies_.extract(name)) {
    errors_.add(lost.mapped(),
                "this assigns the go body's own copy of " + quote(name) +
                    "; send the value on a channel, or give the body's variable another name",
                position, "the variable outside is read here, and has not changed");
  }
  if (assigned_.contains(name) || outer_ == nullptr || !outer_->is_known(name)) return;
  captured_.emplace_back(name, position);
  known_.insert(name);
  assigned_.insert(name);  // Permanently, since it is now a param.
}

void Captures::write(const std::string& name, Position position) {
  if (!first_uses_.empty()) first_uses_.back().try_emplace(name);
  written_by_bodies_.erase(name);
  known_.insert(name);
  if (outer_ == nullptr) return;
  written_.try_emplace(name, position);
  if (assigned_.insert(name).second) assigned_in_order_.push_back(name);
}

void Captures::one_of(size_t count, FunctionRef<void(size_t)> visit) {
  const bool had_ended = has_ended_;
  const size_t mark = assigned_in_order_.size();
  std::unordered_map<std::string, size_t> branches_assigning;
  size_t going_on = 0;
  for (size_t branch = 0; branch < count; ++branch) {
    has_ended_ = false;
    visit(branch);
    going_on += has_ended_ ? 0 : 1;
    for (; assigned_in_order_.size() > mark; assigned_in_order_.pop_back()) {
      if (!has_ended_) ++branches_assigning[assigned_in_order_.back()];
      assigned_.erase(assigned_in_order_.back());
    }
  }
  has_ended_ = had_ended || going_on == 0;
  for (const auto& [name, branches] : branches_assigning) {
    if (branches == going_on && assigned_.insert(name).second) assigned_in_order_.push_back(name);
  }
}

void Captures::maybe(FunctionRef<void()> visit) {
  one_of(2, [&](size_t branch) {
    if (branch == 0) visit();
  });
}

void Captures::repeatedly(FunctionRef<void()> visit) {
  first_uses_.emplace_back();
  maybe(visit);
  const auto uses = std::move(first_uses_.back());
  first_uses_.pop_back();
  for (const auto& [name, read_at] : uses) {
    if (read_at && written_by_bodies_.contains(name)) take(name, *read_at);
    if (!first_uses_.empty()) first_uses_.back().try_emplace(name, read_at);
  }
}

std::vector<std::string> Captures::finish() {
  std::vector<std::string> names;
  for (const auto& [name, position] : captured_) {
    outer_->take(name, position);
    names.push_back(name);
  }
  for (const auto& [name, position] : written_) {
    if (outer_->is_known(name)) outer_->written_by_bodies_.try_emplace(name, position);
    if (!outer_->known_.contains(name)) outer_->written_.try_emplace(name, position);
  }
  return names;
}

}  // namespace sluice::language
