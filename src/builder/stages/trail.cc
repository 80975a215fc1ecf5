#include "builder/stages/trail.h"

#include <algorithm>
#include <array>
#include <deque>
#include <span>
#include <utility>

#include "base/fail.h"

namespace sluice {
namespace {

using Parts = std::span<const Numbers>;

// A number that the stream reports in each loop, and that must not have changed.
class Remembered {
 public:
  Remembered(Parts parts, const char* what) : what_(what) {
    if (!parts.empty()) value_ = parts[0];
  }
  void report(int64_t value) {
    if (!value_.empty() && value_[0] != value) {
      fail("{} is {}, but was {} when the state was saved", what_, value, value_[0]);
    }
    value_ = {value};
  }
  const Numbers& value() const { return value_; }

 private:
  const char* what_;
  Numbers value_;  // Empty until it is known.
};

class RowsTrail final : public Trail {
 public:
  RowsTrail(const Wanted& start, Parts parts) : start_(start), rows_(parts, "the number of rows") {}

  Numbers answer(int64_t items, int64_t rows) override {
    rows_.report(rows);
    Numbers positions(start_.picks.begin(), std::ranges::lower_bound(start_.picks, items));
    positions.push_back(start_.from);
    return positions;
  }
  std::vector<Numbers> own_parts() const override { return {rows_.value()}; }

 private:
  const Wanted start_;
  Remembered rows_;
};

class GeneratorTrail final : public Trail {
 public:
  explicit GeneratorTrail(const Wanted& start) : start_(start) {}

  Numbers answer(int64_t /*a*/, int64_t /*b*/) override {
    const int64_t position = met_++;
    const bool is_wanted =
        position >= start_.from || std::ranges::binary_search(start_.picks, position);
    return {is_wanted ? position : -1};
  }

 private:
  const Wanted start_;
  int64_t met_ = 0;
};

class TakeTrail final : public Trail {
 public:
  explicit TakeTrail(const Wanted& start) : start_(start) {}

  Numbers answer(int64_t limit, int64_t /*b*/) override {
    const int64_t picks = std::ranges::lower_bound(start_.picks, limit) - start_.picks.begin();
    return {picks + std::max<int64_t>(limit - start_.from, 0)};
  }

 private:
  const Wanted start_;
};

class BatchTrail final : public Trail {
 public:
  explicit BatchTrail(Parts parts) : size_(parts, "the batch size") {}

  Numbers answer(int64_t size, int64_t /*b*/) override {
    size_.report(size);
    return {};
  }
  Wanted input() const override {
    const int64_t size = size_.value().empty() ? 0 : size_.value()[0];
    Wanted rows{.from = wanted.from * size};
    for (const int64_t batch : wanted.picks) {
      for (int64_t row = 0; row < size; ++row) rows.picks.push_back(batch * size + row);
    }
    return rows;
  }
  std::vector<Numbers> own_parts() const override { return {size_.value()}; }

 private:
  Remembered size_;
};

// For a stage whose items come from places in its input that only running it can tell. A place is
// a list of numbers, all of one length.
class PlacesTrail : public Trail {
 public:
  void advance(const Wanted& next) override {
    const int64_t given = std::clamp<int64_t>(next.from - wanted.from, 0, std::ssize(log_));
    Wanted kept{.from = wanted.from + given};
    std::vector<Numbers> kept_places;
    for (const int64_t pick : next.picks) {
      if (pick >= kept.from) break;
      const auto earlier = std::ranges::lower_bound(wanted.picks, pick) - wanted.picks.begin();
      kept.picks.push_back(pick);
      kept_places.push_back(pick < wanted.from ? places_[earlier] : log_[pick - wanted.from].at);
    }
    kept_places.push_back(given > 0 ? log_[given - 1].after : places_.back());
    log_.erase(log_.begin(), log_.begin() + given);
    wanted = std::move(kept);
    places_ = std::move(kept_places);
  }

  Wanted input() const override { return input_of(places_); }

 protected:
  PlacesTrail(const Wanted& start, Parts parts, size_t first_width) : start(start) {
    if (parts.empty()) {
      places_.emplace_back(first_width);
    } else {
      const Numbers& all = parts[0];
      const size_t width = all.size() / (start.picks.size() + 1);
      for (auto place = all.begin(); place != all.end(); place += static_cast<int64_t>(width)) {
        places_.emplace_back(place, place + static_cast<int64_t>(width));
      }
    }
    start_places = places_;
  }

  static Wanted input_of(const std::vector<Numbers>& places) {
    Wanted positions{.from = places.back()[0]};
    for (const Numbers& place : places) {
      const bool is_new = positions.picks.empty() || positions.picks.back() != place[0];
      if (is_new && place[0] < positions.from) positions.picks.push_back(place[0]);
    }
    return positions;
  }

  std::vector<Numbers> own_parts() const override {
    Numbers all;
    for (const Numbers& place : places_) all.insert(all.end(), place.begin(), place.end());
    return {all};
  }

  // For each item from `start.from` on: where it is from, and where to go on after it.
  void log(Numbers at, Numbers after) { log_.push_back({std::move(at), std::move(after)}); }
  const std::vector<Numbers>& places() const { return places_; }

  // As this loop began.
  const Wanted start;
  std::vector<Numbers> start_places;

 private:
  struct Given {
    Numbers at;
    Numbers after;
  };

  std::vector<Numbers> places_;  // For each of `wanted.picks`, and then for `wanted.from`.
  std::deque<Given> log_;        // From `wanted.from` on.
};

class FilterTrail : public PlacesTrail {
 public:
  FilterTrail(const Wanted& start, Parts parts)
      : PlacesTrail(start, parts, 1), input_(input_of(start_places)) {}

  Numbers answer(int64_t is_kept, int64_t /*b*/) override {
    const int64_t position = input_.position_at(met_++);
    if (position >= input_.from) {
      if (is_kept != 0) log({position}, {position + 1});
    } else if (is_kept == 0) {
      fail("an item that was kept before the state was saved is now left out");
    }
    return {is_kept};
  }

 protected:
  int64_t next_position() const { return input_.position_at(met_); }

 private:
  const Wanted input_;
  int64_t met_ = 0;
};

class ShardTrail final : public FilterTrail {
 public:
  using FilterTrail::FilterTrail;

  Numbers answer(int64_t index, int64_t count) override {
    return FilterTrail::answer(next_position() % count == index ? 1 : 0, 0);
  }
};

// A place is a batch and a row.
class UnbatchTrail final : public PlacesTrail {
 public:
  UnbatchTrail(const Wanted& start, Parts parts)
      : PlacesTrail(start, parts, 2), input_(input_of(start_places)) {}

  Numbers answer(int64_t count, int64_t /*b*/) override {
    const int64_t batch = input_.position_at(met_++);
    Numbers rows;
    for (; picks_given_ < start.picks.size() && start_places[picks_given_][0] == batch;
         ++picks_given_) {
      rows.push_back(start_places[picks_given_][1]);
    }
    if (batch < input_.from) return rows;
    for (int64_t row = batch == input_.from ? start_places.back()[1] : 0; row < count; ++row) {
      rows.push_back(row);
      log({batch, row}, row + 1 < count ? Numbers{batch, row + 1} : Numbers{batch + 1, 0});
    }
    return rows;
  }

 private:
  const Wanted input_;
  int64_t met_ = 0;
  size_t picks_given_ = 0;
};

class FileTrail final : public PlacesTrail, public ReaderTrail {
 public:
  FileTrail(const Wanted& start, Parts parts) : PlacesTrail(start, parts, 1) {}

  Numbers answer(int64_t question, int64_t /*b*/) override {
    if (question == kMayJump) return {start.from > 0 ? 1 : 0};
    return {start.position_at(met_++)};
  }

  Numbers lead(const Numbers& place) override {
    const bool jumps = start.from > 0 && reads_ < start_places.size();
    if (jumps && place[0] == kInPipe) fail("a pipe cannot be resumed; read a file");
    before_ = jumps ? start_places[reads_] : place;
    return before_ == place ? Numbers() : before_;
  }
  void has_read(const Numbers& place) override {
    if (reads_++ >= start.picks.size()) log(before_, place);
  }

 private:
  int64_t met_ = 0;
  size_t reads_ = 0;
  Numbers before_;
};

// It follows the buffer by the slots that the stage reports. The place of `wanted.from` is the
// first input that the buffer has not taken in.
class ShuffleTrail final : public PlacesTrail {
 public:
  ShuffleTrail(const Wanted& start, Parts parts) : PlacesTrail(start, parts, 1) {
    if (!parts.empty()) slots_ = start_slots_ = parts[1];
    next_input_ = start_places.back()[0];
    start_input_ = input().picks;
  }

  Numbers answer(int64_t slot, int64_t in_use) override {
    if (slot >= 0) {
      draws_.emplace_back(slot, in_use);
      return {};
    }
    if (slot == kDrawsMade) return {start.from};
    Numbers items = start_slots_;
    if (slot == kItemsToGiveAgain) {
      items.clear();
      for (size_t i = 0; i < start.picks.size(); ++i) items.push_back(start_places[i][0]);
    }
    for (int64_t& item : items) {
      item = std::ranges::lower_bound(start_input_, item) - start_input_.begin();
    }
    return items;
  }

  void advance(const Wanted& next) override {
    for (int64_t given = wanted.from; given < next.from && !draws_.empty(); ++given) {
      const auto [slot, in_use] = draws_.front();
      draws_.pop_front();
      while (std::ssize(slots_) < std::abs(in_use)) slots_.push_back(next_input_++);
      const int64_t source =
          std::exchange(slots_[slot], in_use > 0 ? next_input_++ : slots_.back());
      if (in_use < 0) slots_.pop_back();
      log({source}, {next_input_});
    }
    PlacesTrail::advance(next);
  }

  Wanted input() const override {
    Wanted positions{.picks = slots_, .from = next_input_};
    for (size_t i = 0; i + 1 < places().size(); ++i) positions.picks.push_back(places()[i][0]);
    std::ranges::sort(positions.picks);
    return positions;
  }

  std::vector<Numbers> own_parts() const override { return {PlacesTrail::own_parts()[0], slots_}; }

 private:
  Numbers slots_;  // The input position in each.
  int64_t next_input_ = 0;
  std::deque<std::pair<int64_t, int64_t>> draws_;
  Numbers start_slots_;
  Numbers start_input_;
};

std::unique_ptr<Trail> trail_of_kind(TrailKind kind, const Wanted& start, Parts parts) {
  switch (kind) {
    case TrailKind::kRows:
      return std::make_unique<RowsTrail>(start, parts);
    case TrailKind::kGenerator:
      return std::make_unique<GeneratorTrail>(start);
    case TrailKind::kReader:
      return std::make_unique<FileTrail>(start, parts);
    case TrailKind::kFilter:
      return std::make_unique<FilterTrail>(start, parts);
    case TrailKind::kShard:
      return std::make_unique<ShardTrail>(start, parts);
    case TrailKind::kShuffle:
      return std::make_unique<ShuffleTrail>(start, parts);
    case TrailKind::kBatch:
      return std::make_unique<BatchTrail>(parts);
    case TrailKind::kUnbatch:
      return std::make_unique<UnbatchTrail>(start, parts);
    case TrailKind::kTake:
      break;
  }
  return std::make_unique<TakeTrail>(start);
}

}  // namespace

int64_t Wanted::position_at(int64_t turn) const {
  return turn < std::ssize(picks) ? picks[turn] : from + turn - std::ssize(picks);
}

std::string_view name_of(TrailKind kind) {
  constexpr std::array kNames{"rows",    "generate", "reader",  "filter", "shard",
                              "shuffle", "batch",    "unbatch", "take"};
  return kNames.at(static_cast<size_t>(kind));
}

std::unique_ptr<Trail> Trail::make(TrailKind kind, const std::vector<Numbers>& saved) {
  Wanted start;
  if (!saved.empty()) {
    start = {{saved[0].begin(), saved[0].end() - 1}, saved[0].back()};
  }
  std::unique_ptr<Trail> trail =
      trail_of_kind(kind, start, std::span(saved).subspan(saved.empty() ? 0 : 1));
  trail->wanted = std::move(start);
  return trail;
}

std::vector<Numbers> Trail::saved() const {
  std::vector<Numbers> parts = own_parts();
  parts.insert(parts.begin(), wanted.picks)->push_back(wanted.from);
  return parts;
}

}  // namespace sluice
