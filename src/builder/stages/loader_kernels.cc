#include "builder/stages/loader_kernels.h"

#include "base/fail.h"
#include "base/fork.h"
#include "kernels/context.h"
#include "kernels/files/common.h"

namespace sluice {
namespace {

void with_trail(OpenPasses& passes, const KernelContext& context, FunctionRef<void(Trail&)> use) {
  // A child of fork() may use the loader, and must not find its locks held.
  const ForkDelay delay;
  const std::shared_ptr<PassTrails> trails = passes.find(context.integer(0));
  const std::lock_guard lock(trails->mutex);
  use(*trails->stages.at(context.integer(1)));
}

Tensor vector_of(const Numbers& numbers) { return {{std::ssize(numbers)}, numbers}; }

// Both kinds of reader save their path and then their place.
constexpr size_t kSavedPlace = 1;

std::vector<Tensor> saved_reader_of(const Value& reader) {
  return static_cast<const Resource*>(Access::object(reader))->save();
}

Numbers place_of(const Value& reader) {
  try {
    const Tensor place = saved_reader_of(reader)[kSavedPlace];
    return {place.values<int64_t>().begin(), place.values<int64_t>().end()};
  } catch (const Error&) {
    return {ReaderTrail::kInPipe};
  }
}

void add_kernels_for_reader(Registry& registry, const std::shared_ptr<OpenPasses>& passes,
                            const std::string& kind) {
  const Arg reader{.name = "reader", .role = Role::kResource, .resource = kind};
  const std::vector<Arg> args{{"pass", Role::kInteger}, {"stage", Role::kInteger}, reader};
  registry.add({
      .name = kLeadReader + kind,
      .args = args,
      .infer = always_gives({Type(DType::kInt64, {-1})}),
      .compute =
          [passes](KernelContext& context) {
            with_trail(*passes, context, [&](Trail& trail) {
              context.set(0, vector_of(ReaderTrail::of(trail).lead(place_of(context.value(2)))));
            });
          },
  });
  registry.add({
      .name = kReaderHasRead + kind,
      .args = args,
      .infer = always_gives({}),
      .compute =
          [passes](KernelContext& context) {
            with_trail(*passes, context, [&](Trail& trail) {
              ReaderTrail::of(trail).has_read(place_of(context.value(2)));
            });
          },
  });
  registry.add({
      .name = kMoveReader + kind,
      .args = {reader, {"place", Role::kIntegers}},
      .infer = always_gives({Type::resource(kind)}),
      .compute =
          [restore = registry.resource(kind)](KernelContext& context) {
            std::vector<Tensor> saved = saved_reader_of(context.value(0));
            saved[kSavedPlace] = context.arg(1);
            context.set(0, restore(saved));
          },
      .blocking = true,
  });
}

}  // namespace

int64_t OpenPasses::add(const std::shared_ptr<PassTrails>& trails) {
  const std::lock_guard lock(mutex_);
  std::erase_if(passes_, [](const auto& entry) { return entry.second.expired(); });
  passes_.emplace(++last_, trails);
  return last_;
}

std::shared_ptr<PassTrails> OpenPasses::find(int64_t number) {
  const std::lock_guard lock(mutex_);
  const auto found = passes_.find(number);
  std::shared_ptr<PassTrails> trails = found == passes_.end() ? nullptr : found->second.lock();
  if (!trails) fail<Cancelled>("its loader is gone");
  return trails;
}

void add_loader_kernels(Registry& registry, const std::shared_ptr<OpenPasses>& passes) {
  registry.add({
      .name = kAskTrail,
      .args = {{"pass", Role::kInteger},
               {"stage", Role::kInteger},
               {"a", Role::kInteger},
               {"b", Role::kInteger}},
      .infer = always_gives({Type(DType::kInt64, {-1})}),
      .compute =
          [passes](KernelContext& context) {
            with_trail(*passes, context, [&](Trail& trail) {
              context.set(0, vector_of(trail.answer(context.integer(2), context.integer(3))));
            });
          },
  });
  registry.add({
      .name = kWorkOnItem,
      .args = {{"item", Role::kTensor, Count::kMany}},
      .infer = always_gives({}),
      .compute =
          [](KernelContext& context) {
            std::vector<Value> item;
            item.reserve(context.arg_count());
            for (int i = 0; i < context.arg_count(); ++i) item.push_back(context.value(i));
            context.host().works_on(item);
          },
  });
  for (const char* kind : {"csv_reader", "npy_reader"})
    add_kernels_for_reader(registry, passes, kind);
}

}  // namespace sluice
