#include "executor/ranks/greeting.h"

#include <algorithm>
#include <array>
#include <thread>

#include "base/fail.h"
#include "base/hash.h"
#include "executor/ranks/fault.h"
#include "executor/ranks/wire.h"
#include "program/codec.h"

namespace sluice {
namespace {

// What the values of a greeting stand for.
constexpr std::array<std::string_view, 3> kMustAgree{"programs", "entry blocks", "seeds"};

// Returns the greetings by rank; one is empty if that rank had not answered when another refused.
// Giving up makes the transport unusable, so even a short timeout leaves the others some time.
std::vector<Frame> exchange_greetings(Transport& transport, const Frame& own,
                                      std::optional<Seconds> timeout = {}) {
  using Clock = std::chrono::steady_clock;
  Wire wire(transport, Transport::Lane::kGreeting, nullptr);
  wire.send_to_all(own);
  std::vector<Frame> greetings(transport.rank_count);
  greetings[transport.rank] = own;
  // Accept one greeting per rank: a rank that has heard from all may already be greeting for its
  // next run.
  std::vector<bool> accepted(transport.rank_count);
  accepted[transport.rank] = true;
  const Clock::time_point began = Clock::now();
  std::optional<Clock::time_point> refused;
  for (;;) {
    wire.flush();
    for (int from = 0; from < transport.rank_count; ++from) {
      accepted[from] = accepted[from] || wire.accept(from);
    }
    wire.collect([&](int from, Frame& frame) { greetings[from] = std::move(frame); });
    const int64_t late = std::find(accepted.begin(), accepted.end(), false) - accepted.begin();
    if (late == transport.rank_count && !wire.under_way()) return greetings;
    const Clock::time_point now = Clock::now();
    if (!refused && std::ranges::any_of(greetings, &Frame::number)) refused = now;
    if (refused && now > *refused + kPatienceAfterFault) break;
    if (!refused && late < transport.rank_count && timeout &&
        now - began > *timeout + kPatienceAfterFault / 2) {
      transport.lost = true;
      fail<TimedOut>("rank {}: error: timed out waiting for rank {} to start", transport.rank,
                     late);
    }
    std::this_thread::sleep_for(
        std::min<Clock::duration>((now - began) / 8, std::chrono::milliseconds(1)));
  }
  transport.lost = true;
  return greetings;
}

int64_t program_digest(const Plan& plan) {
  Hasher hasher;
  hasher.add(encode(canonical(plan.sites.source().desc), Program::Format::kBinary));
  return static_cast<int64_t>(hasher.digest());
}

Fault reason_not_to_start(const std::vector<Frame>& greetings) {
  for (int rank = 0; rank < std::ssize(greetings); ++rank) {
    const Fault fault{static_cast<Fault::Kind>(greetings[rank].number), greetings[rank].text};
    if (fault.kind != Fault::kNone) return fault.heard_from(rank);
  }
  for (size_t i = 0; i < kMustAgree.size(); ++i) {
    for (size_t rank = 1; rank < greetings.size(); ++rank) {
      if (greetings[rank].values.at(i).tensor() == greetings[0].values.at(i).tensor()) continue;
      return {
          i == 0 ? Fault::kInvalidProgram : Fault::kInvalidInput,
          fmt::format("error: rank 0 and rank {} were given different {}", rank, kMustAgree[i])};
    }
  }
  return {};
}

}  // namespace

TransportTurn::TransportTurn(Transport& transport) : transport_(transport) {
  if (transport.lost) {
    fail<InvalidInput>("the communicator is unusable: a rank did not answer in an earlier run");
  }
  if (transport.in_use.exchange(true)) {
    fail<InvalidInput>("the communicator serves one run at a time, and another has not ended");
  }
}

void agree_to_start(Transport& transport, const Plan& plan, const RunOptions& options) {
  const Frame own{
      .kind = Frame::Kind::kGreeting,
      .values = {program_digest(plan), options.entry, static_cast<int64_t>(options.seed)}};
  const Fault fault = reason_not_to_start(exchange_greetings(transport, own, options.timeout));
  if (fault.kind != Fault::kNone) std::rethrow_exception(fault.on_rank(transport.rank).exception());
}

void refuse_to_start(Transport& transport, const std::exception_ptr& cause) {
  const Fault fault = Fault::of(cause);
  exchange_greetings(transport,
                     {.kind = Frame::Kind::kGreeting, .number = fault.kind, .text = fault.message});
  std::rethrow_exception(fault.on_rank(transport.rank).exception());
}

}  // namespace sluice
