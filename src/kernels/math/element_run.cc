#include "kernels/math/element_run.h"

#include <algorithm>
#include <bit>

#include "kernels/math/element_shortcuts.h"
#include "kernels/math/stretched.h"
#include "kernels/shape/axes.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

// Long enough to hide the cost of starting a loop; several fit the first-level cache.
constexpr size_t kTileBytes = 4096;
constexpr size_t kScratchBytes = 24 << 10;
// From this length on, it pays to end tiles where runs of equal elements end.
constexpr int64_t kLongRun = 256;
// The hardware prefetcher keeps up with this many tensors.
constexpr int kFewStreams = 4;

std::byte* data_of(const Tensor& tensor) {
  return static_cast<std::byte*>(Access::body(tensor).data);
}

using Steps = std::vector<ElementProgram::Step>;

// Makes the steps read one element of the argument for a whole tile, unless that would leave a step
// with only repeated operands.
bool repeat_in_steps(Steps& steps, ElementProgram::Place argument) {
  const auto with_argument = [&](const ElementProgram::Step& step) {
    unsigned repeated = step.repeated;
    for (int i = 0; i < step.arity; ++i) repeated |= step.in[i] == argument ? 1U << i : 0;
    return repeated;
  };
  const auto has_no_row = [&](const ElementProgram::Step& step) {
    return with_argument(step) + 1 == 1U << step.arity;
  };
  if (std::ranges::any_of(steps, has_no_row)) return false;
  for (ElementProgram::Step& step : steps) step.repeated = with_argument(step);
  return true;
}

// The arguments that are smaller than the whole shape, for one thread.
class StretchedArguments {
 public:
  StretchedArguments(const Steps& steps, size_t count) : steps_(&steps) { sources_.reserve(count); }

  void add(ElementProgram::Place place, const StretchedTensor& tensor) {
    const bool repeats = tensor.run() >= kLongRun && repeat_in_steps(own_steps(), place);
    // Of two runs the shorter divides the longer, since both span the last axes.
    if (repeats) run_ = run_ == 0 ? tensor.run() : std::min(run_, tensor.run());
    sources_.push_back({place, repeats, tensor});
  }

  const Steps& steps() const { return *steps_; }

  // Points the arguments' places at a tile, and returns how many elements are available there.
  int64_t load(int64_t first, int64_t count, const std::byte** at) {
    if (run_ > 0) count = std::min(count, run_ - first % run_);
    for (auto& [place, repeats, tensor] : sources_) {
      at[place] = repeats ? tensor.element(first) : tensor.elements(first, count);
    }
    return count;
  }

 private:
  struct Source {
    ElementProgram::Place place;
    bool repeats;
    StretchedTensor tensor;
  };

  Steps& own_steps() {
    if (steps_ != &own_steps_) own_steps_ = *std::exchange(steps_, &own_steps_);
    return own_steps_;
  }

  const Steps* steps_;
  Steps own_steps_;
  std::vector<Source> sources_;
  int64_t run_ = 0;  // The shortest run among the arguments that repeat.
};

}  // namespace

ElementRun::ElementRun(const ElementProgram& program, KernelContext& context, const Tensor* made)
    : program_(program), context_(context), made_(made) {
  const int count = program.first_result();
  for (int i = 0; i < count; ++i) {
    arguments_[i] = made != nullptr && i + 1 == count ? made : &context.arg(i);
  }
  for (int i = 0; i < count; ++i) {
    const detail::TensorBody& own = Access::body(*arguments_[i]);
    if (own.shape.rank() == 0) continue;
    if (shape_ == nullptr) {
      shape_ = &own.shape;
      count_ = own.count;
    } else if (own.shape != *shape_) {
      if (const Shape joint = broadcast(*shape_, own.shape); joint != *shape_) {
        shape_ = &joint_shape_.emplace(joint);
        count_ = joint.count();
        whole_.reset();
      }
      if (own.shape != *shape_) continue;
    }
    whole_.set(i);
  }
}

bool ElementRun::applies() const {
  if (made_ != nullptr && !whole_[program_.first_result() - 1]) return false;
  return std::ranges::all_of(program_.must_be_whole,
                             [&](const auto& sources) { return is_whole(sources); });
}

bool ElementRun::is_whole(const ElementProgram::Arguments& sources) const {
  if ((sources & whole_).any()) return true;
  Shape shape;
  for (int i = 0; i < program_.first_result(); ++i) {
    if (sources[i]) shape = broadcast(shape, arguments_[i]->shape());
  }
  return shape == *shape_;
}

void ElementRun::set_results() {
  const auto add_stream = [&](ElementProgram::Place place, const Tensor& tensor) {
    streams_[stream_count_++] = {place, data_of(tensor), element_bytes(Access::body(tensor).dtype)};
  };
  const int first = program_.first_result(), results = program_.first_constant() - first;
  for (int i = 0; i < first; ++i) {
    const ElementProgram::Argument& argument = program_.arguments[i];
    if (!argument.is_read || argument.type.is_scalar()) continue;
    if (Access::body(*arguments_[i]).count == count_) {
      add_stream(i, *arguments_[i]);
    } else {
      stretched_.set(i);
    }
  }
  for (int i = 0; i < results; ++i) {
    const ElementProgram::Result& result = program_.results[i];
    if (result.place < first) {
      context_.set(i, *arguments_[result.place]);
    } else if (result.place == first + i) {
      Tensor tensor = buffer_for(result);
      add_stream(result.place, tensor);
      for (int later = i + 1; later < results; ++later) {
        if (program_.results[later].place == result.place) context_.set(later, tensor);
      }
      context_.set(i, std::move(tensor));
    }
  }
}

Tensor ElementRun::buffer_for(const ElementProgram::Result& result) const {
  const Tensor* shared = nullptr;
  for (const int arg : result.overwrites) {
    const Tensor& tensor = *arguments_[arg];
    if (!whole_[arg] || (made_ != nullptr && &tensor != made_)) continue;
    if (is_exclusive(tensor)) return tensor;
    if (shared == nullptr || Access::body(tensor).shared_by_send) shared = &tensor;
  }
  if (shared != nullptr) context_.host().cannot_reuse(*shared);
  return context_.allocate(result.type.dtype(), *shape_);
}

void ElementRun::Stream::prefetch(int64_t first, int64_t count) const {
  constexpr size_t kCacheLine = 64;
  constexpr int kToSecondLevel = 2;
  for (size_t at = first * bytes; at < (first + count) * bytes; at += kCacheLine) {
    __builtin_prefetch(data + at, 0, kToSecondLevel);
  }
}

void ElementRun::run(const Stretches& part) const {
  alignas(64) std::array<std::byte, kScratchBytes> scratch;
  const size_t stretched_count = stretched_.any() ? stretched_.count() : 0;
  size_t tile_bytes = kTileBytes;
  while ((program_.slots + 2 * stretched_count) * tile_bytes > kScratchBytes) tile_bytes /= 2;
  const auto tile = static_cast<int64_t>(tile_bytes >> std::countr_zero(program_.widest));
  std::byte* room = scratch.data();
  const auto take_room = [&](size_t tiles) {
    return std::exchange(room, room + tiles * tile_bytes);
  };

  std::array<const std::byte*, ElementProgram::kMostPlaces> at;
  StretchedArguments stretched(program_.steps, stretched_count);
  for (int i = 0; i < program_.first_result(); ++i) {
    at[i] = elements(*arguments_[i]);
    if (stretched_[i]) stretched.add(i, {*arguments_[i], *shape_, tile, take_room(2)});
  }
  ElementProgram::Place place = program_.first_constant();
  for (const Tensor& constant : program_.constants) at[place++] = elements(constant);
  for (int slot = 0; slot < program_.slots; ++slot) at[place++] = take_room(1);

  for (int64_t row = 0; row < part.rows; ++row) {
    const int64_t start = part.first + row * part.stride, end = start + part.count;
    for (int64_t first = start; first < end;) {
      const int64_t count = stretched.load(first, std::min(tile, end - first), at.data());
      for (const Stream& stream : std::span(streams_).first(stream_count_)) {
        at[stream.place] = stream.data + first * stream.bytes;
      }
      const int64_t ahead = stream_count_ > kFewStreams ? std::min(tile, end - first - count) : 0;
      int64_t steps_begun = 0;
      int fetched = 0;
      for (const ElementProgram::Step& step : stretched.steps()) {
        // Prefetches the next tile a part at a time, to overlap with the steps.
        const int64_t due = ahead > 0 ? ++steps_begun * stream_count_ : 0;
        for (; fetched * std::ssize(program_.steps) < due; ++fetched) {
          streams_[fetched].prefetch(first + count, ahead);
        }
        step.loop({const_cast<std::byte*>(at[step.out]),
                   {at[step.in[0]], at[step.in[1]], at[step.in[2]]},
                   step.repeated,
                   step.is_single ? 1 : count,
                   step.coefficients});
      }
      first += count;
    }
  }
}

Kernel fused_signature(std::string name, const ElementProgram& program, std::vector<Type> further) {
  std::vector<Type> types;
  types.reserve(program.results.size() + further.size());
  for (const ElementProgram::Result& result : program.results) types.push_back(result.type);
  std::ranges::move(further, std::back_inserter(types));
  return {
      .name = std::move(name),
      .args = {{"operands", Role::kTensor, Count::kMany}},
      .infer = [types = std::move(types)](const InferContext&) { return types; },
      .effects = Effects::kNone,
  };
}

std::shared_ptr<const Kernel> fused_elementwise_kernel(ElementProgram program) {
  auto kernel = std::make_shared<Kernel>(fused_signature("elementwise", program));
  auto shared = std::make_shared<const ElementProgram>(std::move(program));
  kernel->shortcut = [shared](const ShortcutUse&, Shortcut& out) {
    out = program_shortcut(shared);
  };
  kernel->compute = [shared](KernelContext& context) {
    const ElementProgram& program = *shared;
    ElementRun run(program, context);
    if (!run.applies()) return;
    run.set_results();
    const auto steps = std::ssize(program.steps);
    if (steps == 0) return;
    context.host().charge(run.count() * steps);
    // A power of two, so that the pieces are whole tiles.
    const auto cost = static_cast<int64_t>(std::bit_floor((program.steps.size() + 1) / 2));
    for_ranges(context.host(), run.count(), cost,
               [&](int64_t first, int64_t last) { run.run({first, last - first}); });
  };
  return kernel;
}

}  // namespace sluice
