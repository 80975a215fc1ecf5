#include "executor/reports.h"

#include <map>
#include <new>

#include "base/fail.h"
#include "base/text.h"
#include "executor/function_call.h"
#include "executor/ranks/remote.h"
#include "executor/run_state.h"
#include "program/descs.h"
#include "program/literal.h"

namespace sluice {
namespace {

std::string describe_channel(const std::string& variable, runtime::Channel& channel) {
  const ChannelOrigin& origin = static_cast<TypedChannel&>(channel).origin();
  const runtime::Channel::Exclusive exclusive(channel, nullptr);
  const std::string fill =
      channel.capacity() == 0 ? "unbuffered"
                              : fmt::format("holding {} of {}", channel.size(), channel.capacity());
  const std::string made = origin.name.empty()       ? "from"
                           : origin.name == variable ? "created at"
                                                     : "created as " + quote(origin.name) + " at";
  const Remote* link = Remote::of(channel);
  return fmt::format("{} ({}{}, {} {})", quote(variable), link ? link->describe() + ", " : "", fill,
                     made, origin.where);
}

std::string describe_activity(const Plan& plan, Block& block) {
  constexpr int64_t kMostOfOneList = 3;
  const proto::OpDesc* op = plan.sites[plan.site_of(block.position())].op;
  if (block.phase() == Block::Phase::kInScope) return "waiting for the blocks of a scope to end";
  if (!block.waiting()) {
    if (block.function() != nullptr) return "running its C++";
    const bool in_kernel = block.position()->opcode == Opcode::kKernel;
    return in_kernel ? "running kernel " + quote(plan.kernel_calls[block.position()->b].label)
                     : "running";
  }
  if (block.phase() == Block::Phase::kAwaitingThread) {
    return "waiting for a thread to run kernel " + quote(op->kernel().type());
  }
  if (block.phase() == Block::Phase::kHeld) return "paused for a snapshot";
  const bool selects = block.phase() == Block::Phase::kInSelect;
  if (selects && !op->has_select() && block.select().cases().empty() &&
      block.select().has_timeout()) {
    return "sleeping";
  }
  std::vector<std::string> waits;
  std::map<uint32_t, int64_t> listed;  // How many channels each case has.
  block.for_each_waiter([&](runtime::Waiter& waiter) {
    if (selects && ++listed[static_cast<runtime::Select::Case&>(waiter).id] > kMostOfOneList)
      return;
    if (const proto::Collective* collective = collective_of(*op)) {
      return waits.push_back(fmt::format("in {} {} for {}", op_name(*op), quote(collective->name()),
                                         Remote::of(*waiter.channel)->describe()));
    }
    waits.push_back((waiter.sends ? "to send on " : "to receive from ") +
                    describe_channel(waiters_name(block, waiter), *waiter.channel));
  });
  if (!selects) return "waiting " + waits[0];
  int64_t unlisted = 0;
  for (const auto& [id, count] : listed) unlisted += std::max<int64_t>(count - kMostOfOneList, 0);
  if (unlisted > 0) waits.push_back(fmt::format("on {} more of its lists' channels", unlisted));
  if (block.select().has_timeout()) waits.emplace_back("for a timeout");
  if (waits.empty()) return "waiting in a select that has no enabled case";
  return "waiting in a select " + join(waits, ", or ");
}

// Blocks are alike if they were started by one op, stand at one op, and their channels come from
// the same ops and lead to the same ranks.
std::vector<uintptr_t> likeness(const Plan& plan, Block& block) {
  std::vector<uintptr_t> key{block.started_at() + 1U, plan.site_of(block.position()),
                             block.waiting()};
  if (key.back() != 0 && block.is_in_channel_op()) {
    block.for_each_waiter([&](runtime::Waiter& waiter) {
      key.push_back(
          reinterpret_cast<uintptr_t>(&static_cast<TypedChannel*>(waiter.channel)->origin()));
      if (const auto* end = Remote::of<RemoteEnd>(*waiter.channel)) key.push_back(end->key.peer);
    });
  }
  return key;
}

}  // namespace

const std::string& channel_variable(const Block& block, const runtime::Waiter& waiter) {
  if (block.function() != nullptr) return block.function()->name_of(*waiter.channel);
  const Plan& plan = block.run_state().plan();
  const proto::OpDesc& op = *plan.sites[plan.site_of(block.position())].op;
  if (op.has_for_each()) return op.for_each().channel();
  if (!op.has_select()) {
    return waiter.sends ? op.channel_send().channel() : op.channel_recv().channel();
  }
  const uint32_t id = static_cast<const runtime::Select::Case&>(waiter).id;
  const proto::SelectCase& desc = op.select().cases(static_cast<int>(id));
  if (desc.has_send_any()) return desc.send_any().channels();
  if (desc.has_recv_any()) return desc.recv_any().channels();
  return waiter.sends ? desc.send().channel() : desc.recv().channel();
}

std::string waiters_name(Block& block, const runtime::Waiter& waiter) {
  const std::string& variable = channel_variable(block, waiter);
  const Instruction& at = *block.position();
  if (at.opcode != Opcode::kSelect) return variable;
  const auto& taken = static_cast<const runtime::Select::Case&>(waiter);
  if (!block.run_state().plan().selects[at.b].cases[taken.id].over_list) return variable;
  return fmt::format("{}[{}]", variable, block.select().position_among_like(taken));
}

std::string describe_failure(const Plan& plan, SiteId site, const std::exception& error) {
  const bool no_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  std::string cause = no_memory ? "out of memory" : error.what();
  const proto::OpDesc* op = plan.sites[site].op;
  if (op == nullptr) return cause;
  if (op->has_go()) return fmt::format("cannot start block {}: {}", quote(op->go().block()), cause);
  if (op->has_channel_create()) {
    return fmt::format("cannot create channel {}: {}", quote(op->channel_create().out()), cause);
  }
  if (op->has_ticker())
    return fmt::format("cannot start ticker {}: {}", quote(op->ticker().out()), cause);
  if (op->has_link_open()) {
    return fmt::format("cannot open link {}: {}", quote(op->link_open().name()), cause);
  }
  if (const proto::Collective* collective = collective_of(*op)) {
    return fmt::format("{} {}: {}", op_name(*op), quote(collective->name()), cause);
  }
  if (!op->has_kernel()) return cause;
  std::vector<std::string> variables;
  for (const std::string& arg : op->kernel().args()) {
    if (!is_literal(arg)) variables.push_back(quote(arg));
  }
  // Listing all the variables of a model would bury the cause.
  constexpr size_t kMostNamed = 6;
  if (variables.size() > kMostNamed) variables = {counted(std::ssize(variables), "variable")};
  return fmt::format("kernel {}{}{}: {}", quote(op->kernel().type()),
                     variables.empty() ? "" : " on ", join(variables), cause);
}

std::string describe_blocks(const Plan& plan, std::span<const FoundBlock> blocks) {
  constexpr size_t kMostLines = 100;
  struct Group {
    Block* first;
    int64_t count;
  };
  std::map<std::vector<uintptr_t>, size_t> known;
  std::vector<Group> groups;
  for (const FoundBlock& found : blocks) {
    const auto [entry, added] = known.try_emplace(likeness(plan, *found.block), groups.size());
    if (added) groups.push_back({found.block, 0});
    ++groups[entry->second].count;
  }

  std::vector<std::string> lines;
  for (const auto& [block, count] : groups) {
    if (lines.size() == kMostLines) {
      lines.push_back(fmt::format("note: and {} more kinds of block", groups.size() - kMostLines));
      break;
    }
    const SiteId site = plan.site_of(block->position());
    const std::string& name = plan.blocks[block->root_block()].name;
    std::string who = count == 1 ? "block " + quote(name)
                                 : fmt::format("each of {} blocks {}", count, quote(name));
    if (block->started_at() != Block::kEntry) {
      who += fmt::format(", started at {},", plan.sites.where(block->started_at()));
    }
    if (plan.sites[site].block != block->root_block()) {
      who += fmt::format(" in its call of {}", quote(plan.sites.block_name(site)));
    }
    lines.push_back(fmt::format("{}: note: {} is {}", plan.sites.where(site), who,
                                describe_activity(plan, *block)));
  }
  return join(lines, "\n");
}

}  // namespace sluice
