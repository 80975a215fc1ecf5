#include "native/x86/register_cache.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace sluice::native {
namespace {

// A called function keeps the first three.
constexpr int kKeptByCalls = 3;
constexpr std::array<int, RegisterCache::kIntegers> kIntegerRegisters{
    Reg64::R13, Reg64::R14, Reg64::R15, Reg64::RSI, Reg64::RDI,
    Reg64::R8,  Reg64::R9,  Reg64::R10, Reg64::R11};

bool holds(const RegisterCache::State& state, Slot slot) {
  return std::ranges::find(state, slot) != state.end();
}

}  // namespace

void RegisterCache::begin_block(const BlockPlan& block) {
  block_ = &block;
  held_ = favoured_ = {};
}

std::optional<Word> RegisterCache::literal(Slot slot) const {
  return block_->slots[slot].is_literal ? std::optional(block_->frame[slot]) : std::nullopt;
}

std::optional<int32_t> RegisterCache::immediate(Slot slot) const {
  const std::optional<Word> word = literal(slot);
  if (!word || is_real(slot) || !std::in_range<int32_t>(word->integer)) return std::nullopt;
  return static_cast<int32_t>(word->integer);
}

void RegisterCache::store(Slot slot) {
  const int place = find(slot);
  if (!is_real(slot)) return x_.mov(x_.slot(slot), integer_at(place));
  if (!is_single(slot)) return x_.vmovsd(x_.slot(slot), real_at(place));
  x_.vcvtss2sd(x_.xmm14, x_.idle, real_at(place));
  x_.vmovsd(x_.slot(slot), x_.xmm14);
}

void RegisterCache::forget(Slot slot) { std::ranges::replace(held_, slot, kNone); }

void RegisterCache::forget_after_call() {
  std::fill(held_.begin() + kKeptByCalls, held_.end(), kNone);
}

void RegisterCache::change_to(const State& wanted) {
  const auto is_wrong = [&](int place) {
    return wanted[place] != kNone && held_[place] != wanted[place];
  };
  for (;;) {
    // First those whose present value nobody wants. In a cycle one is lost, and loaded again.
    int next = -1;
    for (int place = 0; place < std::ssize(held_); ++place) {
      if (!is_wrong(place)) continue;
      next = place;
      if (held_[place] == kNone || !holds(wanted, held_[place])) break;
    }
    if (next < 0) return;
    const Slot slot = wanted[next];
    if (const int from = find(slot); from < 0) {
      load(next, slot);
    } else {
      is_real(slot) ? x_.vmovaps(real_at(next), real_at(from))
                    : x_.mov(integer_at(next), integer_at(from));
      held_[from] = kNone;
    }
    held_[next] = slot;
  }
}

void RegisterCache::narrow(State& state) const {
  for (Slot& slot : state) {
    if (!holds(held_, slot)) slot = kNone;
  }
}

RegisterCache::State RegisterCache::state_for(std::span<const Slot> slots) const {
  constexpr int kLeftFree = 3;
  State state{};
  int integers = 0, reals = 0;
  for (const Slot slot : slots) {
    if (is_real(slot)) {
      if (reals < kReals - kLeftFree) state[kIntegers + reals++] = slot;
    } else if (!immediate(slot) && integers < kIntegers - kLeftFree) {
      state[integers++] = slot;
    }
  }
  return state;
}

Reg64 RegisterCache::integer_at(int place) const { return Reg64(kIntegerRegisters[place]); }

int RegisterCache::find(Slot slot) const {
  const auto* found = std::ranges::find(held_, slot);
  return found == held_.end() ? -1 : static_cast<int>(found - held_.begin());
}

int RegisterCache::placed(Slot slot) {
  int place = find(slot);
  if (place < 0) {
    const auto worth = [&](int each) {
      const bool is_used = held_[each] != kNone;
      // A favoured slot goes back to where the next turn expects it.
      return std::tuple(is_used && last_use_[each] == clock_, favoured_[each] != slot,
                        is_used && holds(favoured_, held_[each]), is_used, favoured_[each] != kNone,
                        last_use_[each]);
    };
    const int end = is_real(slot) ? kIntegers + kReals : kIntegers;
    place = is_real(slot) ? kIntegers : 0;
    auto least = worth(place);
    for (int each = place + 1; each < end; ++each) {
      if (const auto own = worth(each); own < least) std::tie(place, least) = std::pair(each, own);
    }
    held_[place] = slot;
  }
  last_use_[place] = clock_;
  return place;
}

int RegisterCache::loaded(Slot slot) {
  const bool is_held = find(slot) >= 0;
  const int place = placed(slot);
  if (!is_held) load(place, slot);
  return place;
}

void RegisterCache::load(int place, Slot slot) {
  if (!is_real(slot)) return x_.mov(integer_at(place), x_.slot(slot));
  if (is_single(slot)) return x_.vcvtsd2ss(real_at(place), x_.idle, x_.slot(slot));
  x_.vmovsd(real_at(place), x_.slot(slot));
}

}  // namespace sluice::native
