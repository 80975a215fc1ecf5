#include "kernels/math/element_shortcuts.h"

#include <algorithm>

namespace sluice {
namespace {

// Runs a row of one element. A word holds a narrow number already widened.
struct OnScalars {
  bool operator()(ShortCall& call) const {
    std::array<Word, ElementRow::kMaxOperands> in;
    Word out;
    for (int i = 0; i < call.arg_count(); ++i) store_word(call.word(i), operands[i], &in[i]);
    loop.run({&out, {in.data(), &in[1], &in[2]}, 0, 1, loop.coefficients});
    const Word wide = load_word(loop.result, &out);
    call.give(loop.result == result ? wide : cast_word(wide, is_float(loop.result), result));
    return true;
  }

  ElementLoop loop;
  std::array<DType, ElementRow::kMaxOperands> operands;
  DType result;
};

Shortcut scalar_shortcut(const ShortcutUse& use) {
  const DType given = use.args.back().dtype();
  const bool widens = widens_elements(use.kernel, given);
  const ElementLoop loop = element_loop(use.kernel, given, use.attrs);
  Shortcut shortcut{.is_instruction = true, .primitive = use.kernel.primitive};
  if (loop.on_reals != nullptr && !widens) {
    shortcut.run = [loop](ShortCall& call) {
      const double last = call.word(call.arg_count() - 1).real;
      call.give({.real = loop.on_reals(call.word(0).real, last, loop.coefficients)});
      return true;
    };
    if (shortcut.primitive == Primitive::kNone) shortcut.function = loop.on_reals;
    shortcut.coefficients = loop.coefficients;
    return shortcut;
  }
  OnScalars run{.loop = loop, .operands = {given, given, given}, .result = use.results[0].dtype()};
  for (size_t i = 0; i < use.args.size(); ++i) {
    run.operands[i] = widens ? computed_as(use.args[i].dtype()) : use.args[i].dtype();
  }
  shortcut.run = run;
  return shortcut;
}

class OnSmallTensors {
 public:
  OnSmallTensors(std::shared_ptr<const ElementProgram> program, bool overwrites)
      : program_(std::move(program)), overwrites_(overwrites) {
    for (const ElementProgram::Argument& argument : program_->arguments) {
      scalars_.push_back(argument.type.is_scalar() ? argument.type.dtype() : DType::kString);
    }
    first_ = static_cast<int>(std::ranges::find(scalars_, DType::kString) - scalars_.begin());
  }

  bool operator()(ShortCall& call) const {
    const ElementProgram& program = *program_;
    const TensorBody& like = call.tensor(first_);
    if (like.count == 0 || like.count > ShortCall::kMostElements) return false;
    const size_t slot_bytes = (like.count * program.widest + 63) & ~size_t{63};
    if (program.slots * slot_bytes > kScratchBytes) return false;

    std::array<void*, ElementProgram::kMostPlaces> at;
    std::array<Word, ShortCall::kMostArguments> numbers;
    int place = 0;
    for (const DType scalar : scalars_) {
      if (scalar != DType::kString) {
        store_word(call.word(place), scalar, at[place] = &numbers[place]);
      } else {
        const TensorBody& tensor = call.tensor(place);
        if (place != first_ && !have_same_sizes(tensor.shape, like.shape)) return false;
        at[place] = tensor.data;
      }
      ++place;
    }
    for (const ElementProgram::Result& result : program.results) {
      at[place++] = give_result(call, result, like);
    }
    for (const Tensor& constant : program.constants) at[place++] = Access::body(constant).data;
    alignas(64) std::array<std::byte, kScratchBytes> scratch;
    for (int slot = 0; slot < program.slots; ++slot) at[place++] = &scratch[slot * slot_bytes];

    for (const ElementProgram::Step& step : program.steps) {
      step.loop({at[step.out],
                 {at[step.in[0]], at[step.in[1]], at[step.in[2]]},
                 step.repeated,
                 step.is_single ? 1 : like.count,
                 step.coefficients});
    }
    call.charge(std::ssize(program.steps) * (like.count + kLoopCost));
    return true;
  }

 private:
  static constexpr size_t kScratchBytes = 16 << 10;
  static constexpr int64_t kLoopCost = 16;

  static bool have_same_sizes(const Shape& a, const Shape& b) {
    for (int axis = 0; axis < a.rank(); ++axis) {
      if (a[axis] != b[axis]) return false;
    }
    return true;
  }

  void* give_result(ShortCall& call, const ElementProgram::Result& result,
                    const TensorBody& like) const {
    for (const int arg : result.overwrites) {
      if (overwrites_ && call.may_overwrite(arg)) return call.give_argument(arg);
    }
    return call.give_new(result.type.dtype(), like.shape, like.count).data;
  }

  std::shared_ptr<const ElementProgram> program_;
  bool overwrites_;
  std::vector<DType> scalars_;  // The dtype of each argument that is a scalar; else STRING.
  int first_;                   // The index of the first non-scalar argument.
};

// Whether arguments of one shape, and scalars, are all that the program needs.
bool suits_one_shape(const ElementProgram& program) {
  if (program.results.size() > ShortCall::kMostResults) return false;
  const int rank = program.results[0].type.shape().rank();
  ElementProgram::Arguments tensors;
  for (size_t i = 0; i < program.arguments.size(); ++i) {
    const Shape& shape = program.arguments[i].type.shape();
    if (shape.rank() != 0 && shape.rank() != rank) return false;
    tensors[i] = shape.rank() != 0;
  }
  for (int i = 0; i < std::ssize(program.results); ++i) {
    if (program.results[i].place != program.first_result() + i) return false;
  }
  return std::ranges::all_of(program.must_be_whole,
                             [&](const auto& sources) { return (sources & tensors).any(); });
}

}  // namespace

Shortcut elementwise_shortcut(const ShortcutUse& use) {
  if (!std::ranges::all_of(use.args, holds_plain_elements)) return {};
  if (use.results[0].is_scalar()) return scalar_shortcut(use);
  if (is_surely_large(use.results[0])) return {};
  const DType given = use.args.back().dtype();
  // The kernel passes its argument on untouched.
  if (use.kernel.primitive == Primitive::kCast && given == use.results[0].dtype()) return {};

  ElementProgramBuilder builder;
  std::vector<ElementProgramBuilder::Term> operands;
  operands.reserve(use.args.size());
  for (const Type& type : use.args) operands.push_back(builder.argument(type));
  builder.add_result(builder.call(use.kernel, use.attrs, operands, use.results[0].dtype()),
                     use.results[0]);
  auto program = std::make_shared<const ElementProgram>(std::move(builder).build());
  if (!may_refuse_elements(use.kernel, given, use.attrs)) return program_shortcut(program);
  // The shortcut may decline in the middle of a row, so it must not overwrite the arguments.
  return suits_one_shape(*program) ? Shortcut{.run = OnSmallTensors(program, false)} : Shortcut{};
}

Shortcut program_shortcut(std::shared_ptr<const ElementProgram> program) {
  if (!suits_one_shape(*program) || is_surely_large(program->results[0].type)) return {};
  const bool time_varies = std::ranges::any_of(program->steps, [](const auto& step) {
    return step.primitive == Primitive::kNone || step.primitive == Primitive::kMod;
  });
  return {.run = OnSmallTensors(program, true),
          .time_varies = time_varies,
          .program = std::move(program)};
}

}  // namespace sluice
