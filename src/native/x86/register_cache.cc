#include "native/x86/register_cache.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace sluice::native {
namespace {

// The first three are callee-saved.
constexpr int kKeptByCalls = 3;
constexpr std::array<int, RegisterCache::kIntegers> kIntegerRegisters{
    Reg64::R13, Reg64::R14, Reg64::R15, Reg64::RSI, Reg64::RDI,
    Reg64::R8,  Reg64::R9,  Reg64::R10, Reg64::R11};

// -1 if it is in no register.
int place_of(const RegisterCache::State& state, Slot slot) {
  const auto* found = std::ranges::find(state.slots, slot);
  return found == state.slots.end() ? -1 : static_cast<int>(found - state.slots.begin());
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

void RegisterCache::save(Slot slot) {
  if (const int place = place_of(held_, slot); place >= 0) save_place(place);
}

void RegisterCache::save_all() {
  for (int place = 0; place < kPlaces; ++place) save_place(place);
}

void RegisterCache::prepare_for_call() {
  for (int place = kKeptByCalls; place < kPlaces; ++place) vacate(place);
}

void RegisterCache::clear() {
  save_all();
  held_ = {};
}

void RegisterCache::forget(Slot slot) {
  const int place = place_of(held_, slot);
  if (place < 0) return;
  held_.slots[place] = kNone;
  held_.unsaved[place] = false;
}

bool RegisterCache::fits(const State& wanted, uint32_t instruction) const {
  for (int place = 0; place < kPlaces; ++place) {
    if (wanted.slots[place] != kNone && wanted.slots[place] != held_.slots[place]) return false;
    if (held_.unsaved[place] && !wanted.unsaved[place] &&
        !is_dead_before(instruction, held_.slots[place])) {
      return false;
    }
  }
  return true;
}

void RegisterCache::change_to(const State& wanted) {
  for (int place = 0; place < kPlaces; ++place) {
    if (!held_.unsaved[place]) continue;
    const int goal = place_of(wanted, held_.slots[place]);
    if (goal < 0 || !wanted.unsaved[goal]) save_place(place);
  }
  for (;;) {
    // Fill first the registers whose current value is not needed. A cycle is broken via the frame.
    int next = -1;
    for (int place = 0; place < kPlaces; ++place) {
      if (wanted.slots[place] == kNone || held_.slots[place] == wanted.slots[place]) continue;
      next = place;
      if (held_.slots[place] == kNone || place_of(wanted, held_.slots[place]) < 0) break;
    }
    if (next < 0) return;
    vacate(next);
    const Slot slot = wanted.slots[next];
    if (const int from = place_of(held_, slot); from < 0) {
      load(next, slot, x_.slot(slot));
    } else {
      is_real(slot) ? x_.vmovaps(real_at(next), real_at(from))
                    : x_.mov(integer_at(next), integer_at(from));
      held_.unsaved[next] = held_.unsaved[from];
      forget(slot);
    }
    held_.slots[next] = slot;
  }
}

RegisterCache::State RegisterCache::state_before(uint32_t instruction) const {
  State state = held_;
  for (int place = 0; place < kPlaces; ++place) {
    if (state.slots[place] == kNone || !is_dead_before(instruction, state.slots[place])) continue;
    state.slots[place] = kNone;
    state.unsaved[place] = false;
  }
  return state;
}

void RegisterCache::meet(State& state) const {
  for (int place = 0; place < kPlaces; ++place) {
    if (state.slots[place] == kNone) continue;
    const int own = place_of(held_, state.slots[place]);
    if (own >= 0 && held_.unsaved[own]) state.unsaved[place] = true;
    if (own < 0 && !state.unsaved[place]) state.slots[place] = kNone;
  }
}

RegisterCache::State RegisterCache::state_for(std::span<const Outline::HotSlot> slots) const {
  constexpr int kLeftFree = 3;
  State state;
  int integers = 0, reals = kIntegers;
  for (const auto [slot, is_written] : slots) {
    int& place = is_real(slot) ? reals : integers;
    if (immediate(slot) || place + kLeftFree == (is_real(slot) ? kPlaces : kIntegers)) continue;
    state.unsaved[place] = is_written;
    state.slots[place++] = slot;
  }
  return state;
}

Reg64 RegisterCache::integer_at(int place) { return Reg64(kIntegerRegisters[place]); }

int RegisterCache::placed(Slot slot) {
  int place = place_of(held_, slot);
  if (place < 0) {
    const auto worth = [&](int each) {
      const bool is_used = held_.slots[each] != kNone;
      // A favoured slot goes back to the register where the next iteration expects it.
      return std::tuple(is_used && last_use_[each] == clock_, favoured_.slots[each] != slot,
                        is_used && place_of(favoured_, held_.slots[each]) >= 0, is_used,
                        favoured_.slots[each] != kNone, last_use_[each]);
    };
    const int end = is_real(slot) ? kPlaces : kIntegers;
    place = is_real(slot) ? kIntegers : 0;
    auto least = worth(place);
    for (int each = place + 1; each < end; ++each) {
      if (const auto own = worth(each); own < least) std::tie(place, least) = std::pair(each, own);
    }
    vacate(place);
    held_.slots[place] = slot;
  }
  last_use_[place] = clock_;
  return place;
}

int RegisterCache::loaded(Slot slot) {
  const bool is_held = place_of(held_, slot) >= 0;
  const int place = placed(slot);
  if (!is_held) load(place, slot, x_.slot(slot));
  return place;
}

int RegisterCache::overwritten(Slot slot) {
  const int place = placed(slot);
  held_.unsaved[place] = true;
  return place;
}

void RegisterCache::load(int place, Slot slot, const Address& from) {
  if (!is_real(slot)) return x_.mov(integer_at(place), from);
  if (is_single(slot)) return x_.vcvtsd2ss(real_at(place), x_.idle, from);
  x_.vmovsd(real_at(place), from);
}

void RegisterCache::store(const Address& to, int place) {
  const Slot slot = held_.slots[place];
  if (!is_real(slot)) return x_.mov(to, integer_at(place));
  if (!is_single(slot)) return x_.vmovsd(to, real_at(place));
  x_.vcvtss2sd(x_.xmm14, x_.idle, real_at(place));
  x_.vmovsd(to, x_.xmm14);
}

void RegisterCache::save_place(int place) {
  if (!held_.unsaved[place]) return;
  held_.unsaved[place] = false;
  if (!is_dead_before(position_, held_.slots[place])) store(x_.slot(held_.slots[place]), place);
}

void RegisterCache::vacate(int place) {
  save_place(place);
  held_.slots[place] = kNone;
}

}  // namespace sluice::native
