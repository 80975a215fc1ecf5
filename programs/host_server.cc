// An epoll server on loopback, with a sluice run behind it that survives bad requests and restarts.
// A client sends the line "ID X Y", and gets "ID site N" for the nearest of three sites, or
// "ID error: CAUSE".
//
//   host_server               Puts itself under load, restarts its run ten times meanwhile, and
//                             checks that each request is answered once.
//   host_server PORT FOLDER   Serves. SIGHUP restarts the run; SIGTERM saves it in FOLDER
//                             and exits.
#include <sys/signalfd.h>

#include <csignal>
#include <deque>
#include <filesystem>
#include <iostream>
#include <sstream>
#include <thread>

#include "host_server/connections.h"
#include "host_server/load.h"
#include "sluice/batcher.h"
#include "sluice/channel.h"
#include "sluice/executor.h"
#include "sluice/kernels.h"
#include "sluice/ops.h"

namespace {

using sluice::Channel;
using sluice::DType;
using sluice::Tensor;
using sluice::Type;
using sluice::Var;

constexpr sluice::Seconds kNoWait{0};

// A request is (client, ID, point). A reply is (client, ID, site, error).
std::vector<Type> request_types() { return {DType::kInt64, DType::kString, DType::kString}; }
std::vector<Type> reply_types() {
  return {DType::kInt64, DType::kString, DType::kInt64, DType::kString};
}

Tensor parse_point(const std::string& text) {
  std::istringstream words(text);
  std::vector<float> point;
  for (float number = 0; words >> number;) point.push_back(number);
  if (!words.eof() || point.size() < 2) throw std::invalid_argument("expected two numbers");
  return {{std::ssize(point)}, point};
}

sluice::Program nearest_site_service() {
  const Type point(DType::kFloat32, {-1});
  sluice::Builder b(sluice::Kernels().add("parse_point", parse_point, {.results = {point}}));
  const Var requests = b.param("requests", Type::channel(request_types()));
  const Var replies = b.param("replies", Type::channel(reply_types()));

  const Var batcher = b.channel(sluice::request_elements({point}, {DType::kInt64}));
  const Var sites = b.constant(Tensor({3, 2}, {0.0F, 0.0F, 10.0F, 0.0F, 0.0F, 10.0F}));
  const auto model = [&](Var points) {
    const Var offsets = unsqueeze(points, 1) - sites;
    return arg_min(reduce_sum(offsets * offsets, {.axes = {2}}));
  };
  b.go("batcher", [&] { serve(batcher, model, {.size = 8, .deadline_ms = 0}); });

  const Var busy = b.channel({}, 64).named("busy");  // A signal for each handler.
  b.for_each(requests, [&](Var client, Var id, Var text) {
    b.send(busy);
    b.go("handler", [&] {
      const sluice::ScopeOutcome outcome = b.try_scope(
          [&] { return ask(batcher, {b.apply("parse_point", {text})}); }, {.deadline_ms = 60'000});
      b.send(replies, {client, id, outcome.values[0], outcome.error});
      b.recv(busy);
    });
  });
  return b.build();
}

// One run with its executor and channels. Only the snapshot survives a restart.
struct Service {
  Service(const sluice::Program& program, const sluice::CheckpointOptions& checkpoint)
      : run(executor.start(program, {{"requests", requests}, {"replies", replies}},
                           {.checkpoint = checkpoint})) {}

  Channel requests{request_types(), 256};
  Channel replies{reply_types(), 256};
  // The causes of failures go to the clients.
  sluice::Executor executor{{.log_level = sluice::LogLevel::kError}};
  sluice::Run run;
};

class Server {
 public:
  Server(uint16_t port, std::filesystem::path folder, const sigset_t& signals)
      : folder_(std::move(folder)),
        listener_(listen_on(port)),
        signals_(signalfd(-1, &signals, 0), "signalfd") {
    watch(poller_, listener_, EPOLLIN, kListener);
    watch(poller_, signals_, EPOLLIN, kSignal);
    resume();
  }

  uint16_t port() const { return port_of(listener_); }
  int restarts() const { return restarts_; }

  void serve_until_stopped() {
    std::array<epoll_event, 64> events{};
    while (service_) {
      const int count = epoll_wait(poller_, events.data(), events.size(), -1);
      for (int i = 0; i < count && service_; ++i) handle(static_cast<int64_t>(events[i].data.u64));
      if (service_) send_requests();
    }
  }

 private:
  enum Tag { kListener, kSignal, kRoomForRequests, kReplies, kRunEnded };

  void handle(int64_t tag) {
    if (tag == kListener) return connections_.accept_from(listener_);
    if (tag == kSignal) return stop();
    if (tag == kReplies) return pass_on_replies();
    if (tag == kRunEnded) return follow_ended_run();
    if (tag != kRoomForRequests) connections_.serve(tag);
  }

  void add_request(int64_t client, const std::string& line) {
    const size_t space = std::min(line.find(' '), line.size());
    journal_.push_back({client, line.substr(0, space), line.substr(space)});
  }

  void send_requests() {
    for (; journal_start_ < saved_ && !journal_.empty(); ++journal_start_) journal_.pop_front();
    auto status = Channel::Status::kOk;
    while (status == Channel::Status::kOk && sent_ < journal_start_ + std::ssize(journal_)) {
      status = service_->requests.send(journal_[sent_ - journal_start_], kNoWait);
      if (status == Channel::Status::kOk) ++sent_;
    }
    watch(poller_, service_->requests.descriptor(Channel::Op::kSend),
          status == Channel::Status::kTimedOut ? EPOLLIN : 0U, kRoomForRequests);
  }

  void pass_on_replies() {
    while (const Channel::Received reply = service_->replies.recv(kNoWait)) {
      const auto error = reply.values[3].item<std::string>();
      connections_.answer(
          reply.values[0].item<int64_t>(),
          reply.values[1].item<std::string>() +
              (error.empty() ? " site " + to_string(reply.values[2]) : " error: " + error));
    }
  }

  // While the snapshot is written, new requests are still accepted into the journal.
  void stop() {
    signalfd_siginfo signal{};
    checked(static_cast<int>(read(signals_, &signal, sizeof signal)), "read");
    exits_ |= signal.ssi_signo != SIGHUP;
    service_->run.save_and_stop();
  }

  void follow_ended_run() {
    if (!service_->run.wait_for(kNoWait)) return;  // The event was for the previous run.
    try {
      service_->run.wait();
    } catch (const sluice::Cancelled&) {
      // Going back to an older snapshot would answer some requests twice.
      if (!service_->run.was_saved()) throw;
    }
    service_.reset();
    if (exits_) return;
    resume();
    ++restarts_;
  }

  void resume() {
    // The run resends the replies that we had not received. We must resend the requests.
    sent_ = 0;
    for (const sluice::SavedChannel& channel : sluice::saved_channels(folder_)) {
      if (channel.name == "requests") sent_ = channel.to_run;
    }
    if (journal_.empty()) journal_start_ = sent_;
    const auto on_saved = [this](const std::vector<sluice::SavedChannel>& channels) {
      saved_ = std::ranges::find(channels, "requests", &sluice::SavedChannel::name)->to_run;
    };
    service_.emplace(
        program_,
        sluice::CheckpointOptions{
            .folder = folder_, .every = sluice::Seconds(5), .resume = true, .on_saved = on_saved});
    watch(poller_, service_->replies.descriptor(), EPOLLIN, kReplies);
    watch(poller_, service_->run.descriptor(), EPOLLIN, kRunEnded);
  }

  const sluice::Program program_ = nearest_site_service();
  const std::filesystem::path folder_;
  const Descriptor poller_{epoll_create1(0), "epoll_create1"};
  const Descriptor listener_;
  const Descriptor signals_;
  Connections connections_{
      poller_, [this](int64_t client, const std::string& line) { add_request(client, line); }};

  // The requests that no snapshot has yet. They are numbered as their channel counts them.
  std::deque<std::vector<sluice::Value>> journal_;
  int64_t journal_start_ = 0;
  int64_t sent_ = 0;
  std::atomic<int64_t> saved_{0};

  bool exits_ = false;
  std::atomic<int> restarts_{0};
  std::optional<Service> service_;
};

// Returns whether each request got its answer, and only one.
bool try_under_load(const sigset_t& signals) {
  constexpr int kClients = 4;
  constexpr int kRequestsEach = 5000;
  constexpr int kRestarts = 10;
  std::string folder = std::filesystem::temp_directory_path() / "host_server.XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) checked(-1, "mkdtemp");
  Server server(0, folder, signals);
  Tally tally;
  const std::jthread load([&] {
    {
      std::vector<std::jthread> clients(kClients);
      for (std::jthread& client : clients) {
        client = std::jthread(be_client, server.port(), kRequestsEach, std::ref(tally));
      }
      for (int restart = 1; restart <= kRestarts; ++restart) {
        const int due = restart * kClients * kRequestsEach / (kRestarts + 2);
        while (tally.answered + tally.refused + tally.wrong + tally.lost < due) usleep(100);
        kill(getpid(), SIGHUP);
        while (server.restarts() < restart) usleep(100);
      }
    }
    kill(getpid(), SIGTERM);
  });
  try {
    server.serve_until_stopped();
  } catch (const std::exception& error) {
    // The clients would wait for ever.
    std::cerr << error.what() << '\n';
    _exit(1);
  }
  std::filesystem::remove_all(folder);
  std::cout << "restarts = " << server.restarts() << "\nanswered = " << tally.answered
            << "\nrefused = " << tally.refused << "\nwrong = " << tally.wrong
            << "\nrepeated = " << tally.repeated << "\nlost = " << tally.lost << '\n';
  return tally.answered + tally.refused == kClients * kRequestsEach && tally.repeated == 0;
}

}  // namespace

int main(int argc, char** argv) try {
  // Before any thread starts, so that only the signalfd takes them.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  if (argc == 1) return try_under_load(signals) ? 0 : 1;
  uint16_t port = 0;
  if (argc != 3 || !(std::istringstream(argv[1]) >> port)) {
    std::cerr << "usage: host_server [PORT FOLDER]\n";
    return 2;
  }
  Server server(port, argv[2], signals);
  std::cout << "listening on port " << server.port() << '\n' << std::flush;
  server.serve_until_stopped();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
