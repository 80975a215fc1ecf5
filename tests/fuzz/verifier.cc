// Programs: whatever parses can be shown and converted, and whatever verifies can be drawn and run.
#include "base/memory.h"
#include "fuzz/mutate.h"
#include "fuzz/random_program.h"
#include "fuzz/round_trip.h"
#include "fuzz/targets.h"
#include "fuzz/trial.h"
#include "kernels/registry.h"
#include "program/codec.h"
#include "program/protobuf_versions.h"
#include "sluice/inspect.h"

namespace sluice::fuzz {
namespace {

using Format = Program::Format;

Format format_of_bytes(std::string_view bytes) {
  if (bytes.starts_with('{')) return Format::kJson;
  return bytes.starts_with('\x08') || bytes.starts_with('\x12') ? Format::kBinary : Format::kText;
}

std::optional<Program> parsed_program(std::string_view bytes) {
  try {
    return Program::parse(bytes, format_of_bytes(bytes));
  } catch (const InvalidProgram&) {
    return {};
  } catch (const InvalidInput&) {  // It names a weights file.
    return {};
  }
}

// A call of any kernel, with as many arguments as it takes, after the op that assigns them.
void insert_kernel_call(proto::BlockDesc& block, Chance& chance) {
  const auto& kernels = Registry::builtin()->kernels();
  const Kernel& kernel = *std::next(kernels.begin(), chance() % kernels.size())->second;
  const int place = static_cast<int>(chance() % (block.ops_size() + 1));
  std::vector<std::string> names{"0", "1", "2"};
  for (const proto::VarDesc& param : block.params()) names.push_back(param.name());
  for (int i = 0; i < place; ++i) {
    const proto::OpDesc& op = block.ops(i);
    if (op.has_constant()) names.push_back(op.constant().out());
    names.insert(names.end(), op.kernel().out().begin(), op.kernel().out().end());
  }
  proto::Kernel& call = *block.add_ops()->mutable_kernel();
  for (int i = block.ops_size() - 1; i > place; --i) block.mutable_ops()->SwapElements(i, i - 1);
  call.set_type(kernel.name);
  call.add_out("made" + std::to_string(chance() % 100));
  const std::string usual = names[chance() % names.size()];
  for (const Arg& arg : kernel.args) {
    const bool is_number = arg.role == Role::kInteger || arg.role == Role::kReal;
    for (auto left = arg.count == Count::kOne ? 1 : chance() % 3; left > 0; --left) {
      call.add_args(is_number      ? names[chance() % 3]
                    : chance() % 2 ? usual
                                   : names[chance() % names.size()]);
    }
  }
  for (const AttributeSpec& spec : kernel.attrs) {
    if (!spec.required && chance() % (kernel.attrs.size() + 1) != 0) continue;
    proto::Attribute& value = (*call.mutable_attrs())[spec.name];
    if (spec.kind == AttributeKind::kDType) {
      value.set_dtype(static_cast<proto::DType>(1 + chance() % proto::DType_MAX));
    } else if (spec.kind == AttributeKind::kString || spec.kind == AttributeKind::kStrings) {
      value.add_strings("FLOAT32");
    } else {
      for (auto left = spec.kind == AttributeKind::kInts ? chance() % 5 : 1; left > 0; --left) {
        value.add_ints(static_cast<int64_t>(chance() % 4) - 1);
      }
    }
  }
}

}  // namespace

void fuzz_verifier(std::string_view bytes) {
  const std::optional<Program> parsed = parsed_program(bytes);
  if (!parsed) return;
  const Program program = without_files(*parsed);
  const auto small = detail::Ref<MemoryBudget>::make(kTrialMemory);
  const UnderBudget counted(small.get());
  to_pseudocode(program);
  // Only binary can hold a NaN with bits of its own, which no text keeps.
  if (format_of_bytes(bytes) != Format::kBinary) {
    const Format other = bytes.size() % 4 == 0 ? Format::kJson : Format::kText;
    require(Program::parse(program.serialize(other), other).serialize(Format::kBinary) ==
                program.serialize(Format::kBinary),
            "a conversion changes nothing");
  }
  try {
    to_dot(program);
    if (format_of_bytes(bytes) != Format::kBinary) {
      const UnderBudget uncounted(nullptr);
      require(changes_through_source(program).empty(), "source keeps a valid program");
    }
    run_trial(program, zero_feeds(program, 2), {.stats = bytes.size() % 5 == 0}, 2 * bytes.size());
  } catch (const InvalidProgram&) {
    return;
  } catch (const InvalidInput&) {
    return;
  }
}

std::optional<std::string> mutate_verifier(std::string_view bytes, uint64_t seed) {
  static proto::ProgramDesc donor;
  Chance chance(seed);
  if (chance() % 300 == 0) return random_program(seed);
  const std::optional<Program> program = parsed_program(bytes);
  if (!program || chance() % 10 == 0) return {};
  proto::ProgramDesc desc = ProgramBody::of(*program).source->desc;
  if (chance() % 10 == 0) donor = desc;
  if (desc.blocks_size() > 0 && chance() % 4 == 0) {
    insert_kernel_call(*desc.mutable_blocks(static_cast<int>(chance() % desc.blocks_size())),
                       chance);
  } else {
    mutate(desc, donor, chance);
  }
  const QuietProtobuf quiet;
  if (find_unportable(desc)) return desc.SerializeAsString();
  return encode(desc, chance() % 30 == 0 ? static_cast<Format>(chance() % 3) : Format::kText);
}

}  // namespace sluice::fuzz
