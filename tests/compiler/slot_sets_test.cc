#include "compiler/slot_sets.h"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

namespace sluice {
namespace {

void add_dropped(const Instruction& drop, std::span<const Instruction> drops,
                 std::vector<uint32_t>& slots) {
  if (drop.opcode == Opcode::kDropAll) {
    for (const Instruction& part : drops.subspan(drop.a, drop.b)) add_dropped(part, drops, slots);
    return;
  }
  const uint64_t bits = uint64_t{static_cast<uint32_t>(drop.c)} << 32 | drop.b;
  for (uint32_t i = 0; i < 64; ++i) {
    if ((bits >> i & 1) != 0) slots.push_back(drop.a + i);
  }
}

TEST(SlotSetsTest, RandomOperationsAgreeWithPlainSets) {
  using Model = std::set<uint32_t>;
  for (const uint32_t slots : {2, 256, 257, 5'000, 200'000}) {
    SCOPED_TRACE(slots);
    std::mt19937 random(slots);
    SlotSets sets(slots);
    std::vector<Instruction> drops;
    std::vector<std::pair<SlotSets::Set, Model>> made{{SlotSets::kEmpty, {}}};
    std::map<Model, SlotSets::Set> numbers;
    // Few places, so that sets overlap and equal parts turn up at different slots.
    const auto any_slot = [&]() -> uint32_t {
      const uint32_t place = random() % 40;
      return (place * place * 128 + random() % 3 * 31) % slots;
    };
    for (int step = 0; step < 2'000 && !HasFailure(); ++step) {
      auto [set, model] = made[random() % made.size()];
      const auto& [other, other_model] = made[random() % made.size()];
      if (step % 3 == 0) {
        std::map<uint32_t, bool> chosen;
        while (random() % 8 != 0) chosen.emplace(any_slot(), step % 9 != 0);
        std::vector<SlotSets::Change> changes;
        for (const auto& [slot, present] : chosen) {
          changes.push_back({slot, present});
          model.erase(slot);
          if (present) model.insert(slot);
        }
        set = sets.changed(set, changes);
      } else if (step % 3 == 1) {
        set = sets.either(set, other);
        model.insert(other_model.begin(), other_model.end());
      } else {
        set = sets.without(set, other);
        for (const uint32_t slot : other_model) model.erase(slot);
      }
      const std::vector<uint32_t> expected(model.begin(), model.end());
      EXPECT_EQ(sets.members(set), expected);
      EXPECT_EQ(numbers.try_emplace(model, set).first->second, set);
      const uint32_t slot = any_slot();
      EXPECT_EQ(sets.contains(set, slot), model.contains(slot));
      std::vector<uint32_t> dropped;
      if (set != SlotSets::kEmpty) {
        const Instruction drop = sets.dropping(set, drops);
        add_dropped(drop, drops, dropped);
      }
      EXPECT_EQ(dropped, expected);
      made.emplace_back(set, std::move(model));
    }
  }
}

TEST(SlotSetsTest, DroppingAllButOneSlotTakesFewNewInstructionsForEachSlot) {
  constexpr uint32_t kSlots = 20'000;
  SlotSets sets(kSlots);
  std::vector<SlotSets::Change> every;
  every.reserve(kSlots);
  for (uint32_t slot = 0; slot < kSlots; ++slot) every.push_back({slot, true});
  const SlotSets::Set all = sets.changed(SlotSets::kEmpty, every);
  std::vector<Instruction> drops;
  for (uint32_t slot = 0; slot < kSlots; ++slot) {
    const SlotSets::Change kept{slot, false};
    sets.dropping(sets.changed(all, {&kept, 1}), drops);
  }
  EXPECT_LT(drops.size(), 25 * kSlots);
}

}  // namespace
}  // namespace sluice
