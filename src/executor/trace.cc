#include "executor/trace.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <unordered_map>
#include <unordered_set>

#include "base/text.h"

namespace sluice {
namespace {

using EventKind = RunEvent::Kind;

std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// Empty for an event that is only for a viewer.
std::string event_deed(const Plan& plan, const RunEvent& event) {
  const proto::OpDesc* op = plan.sites[event.site].op;
  switch (event.kind) {
    case EventKind::kStart:
      return "starts";
    case EventKind::kEnd:
      return "ends";
    case EventKind::kSend:
      return "sends on " + quote(*event.variable);
    case EventKind::kReceive:
      return "receives from " + quote(*event.variable);
    case EventKind::kClose:
      return "closes " +
             (op->has_channel_close() ? quote(op->channel_close().channel()) : "a channel");
    case EventKind::kFail:
      return "fails, and a scope contains that";
    case EventKind::kTimeout:
      return op->has_select() ? "finds no channel ready" : "wakes";
    case EventKind::kKernel:
    case EventKind::kWait:
      break;
  }
  return "";
}

class TraceWriter {
 public:
  TraceWriter(const Plan& plan, AtomicFile& file) : plan_(plan), file_(file) {}

  void add(const RunEvent& event) {
    if (named_.insert(event.block).second) {
      const std::string name =
          fmt::format("{} #{}", plan_.blocks[event.block_plan].name, event.block);
      entry('M', event, R"("thread_name")", R"(,"args":{"name":)" + json_string(name) + "}");
    }
    // An arrow needs a slice at each end, so even an instant gets a nanosecond.
    const double duration = static_cast<double>(std::max<runtime::Time>(event.duration, 1)) / 1000;
    entry('X', event, json_string(slice_name(event)),
          fmt::format(R"(,"dur":{:.3f},"args":{{"at":{}}})", duration, place(event.site)));
    if (event.origin == nullptr) return;
    entry(event.kind == EventKind::kSend ? 's' : 'f', event, R"("message")",
          fmt::format(R"(,"cat":"channel","bp":"e","id":{})",
                      int64_t{event.channel % (1 << 20)} << 32 | (event.message & UINT32_MAX)));
    // One counter for each channel that ever holds something.
    if (event.held == 0 && !counted_.contains(event.channel)) return;
    counted_.insert(event.channel);
    entry('C', event, json_string(fmt::format("{} #{}", event.origin->name, event.channel)),
          fmt::format(R"(,"args":{{"fill":{}}})", event.held));
  }

 private:
  std::string slice_name(const RunEvent& event) const {
    if (event.kind == EventKind::kKernel) return event.call->label;
    if (event.kind != EventKind::kWait) return event_deed(plan_, event);
    return event.activity == Activity::kSending ? "waiting to send" : "waiting to receive";
  }

  const std::string& place(SiteId site) {
    const auto [known, added] = places_.try_emplace(site);
    if (added) known->second = json_string(plan_.sites.where(site));
    return known->second;
  }

  void entry(char phase, const RunEvent& event, const std::string& name, const std::string& rest) {
    // Viewers keep thread 0 for the idle task.
    file_.write(fmt::format(R"({}{{"ph":"{}","pid":1,"tid":{},"ts":{:.3f},"name":{}{}}})",
                            std::exchange(separator_, ",\n"), phase, event.block + 1,
                            static_cast<double>(event.at) / 1000, name, rest));
  }

  const Plan& plan_;
  AtomicFile& file_;
  const char* separator_ = "\n";
  std::unordered_set<uint32_t> named_;
  std::unordered_set<uint32_t> counted_;
  std::unordered_map<SiteId, std::string> places_;
};

}  // namespace

void write_trace(const Recorder& recorder, AtomicFile& file) {
  file.write(R"({"displayTimeUnit":"ns","traceEvents":[)");
  TraceWriter writer(recorder.plan(), file);
  for (const RunEvent& event : recorder.events()) writer.add(event);
  file.write("\n]}\n");
  file.commit();
}

std::vector<std::string> describe_events(const Recorder& recorder, size_t most) {
  const Plan& plan = recorder.plan();
  std::vector<std::string> lines;
  for (auto event = recorder.events().rbegin();
       event != recorder.events().rend() && lines.size() < most; ++event) {
    std::string deed = event_deed(plan, *event);
    if (deed.empty()) continue;
    if (event->origin != nullptr && event->origin->name != *event->variable) {
      deed += " (created as " + quote(event->origin->name) + ")";
    }
    const bool has_op = event->kind != EventKind::kStart && event->kind != EventKind::kEnd;
    const BlockPlan& block = plan.blocks[event->block_plan];
    lines.push_back(fmt::format("{}: block {} #{} {}",
                                plan.sites.where(has_op ? event->site : block.site),
                                quote(block.name), event->block, deed));
  }
  return {lines.rbegin(), lines.rend()};
}

}  // namespace sluice
