#include "executor/ranks/wire.h"

#include <algorithm>
#include <mutex>

namespace sluice {
namespace {

void for_each_piece(std::vector<Tensor>& tensors, FunctionRef<void(std::span<std::byte>)> visit) {
  for (Tensor& tensor : tensors) {
    const std::span<std::byte> all(writable_elements(tensor), byte_count(tensor));
    for (size_t first = 0; first < all.size(); first += Transport::kMostBytes) {
      visit(all.subspan(first, std::min(Transport::kMostBytes, all.size() - first)));
    }
  }
}

// MPI cannot take back a transfer, and may use its buffer for as long as the process lives.
void keep_until_exit(std::shared_ptr<void> buffers) {
  static std::mutex mutex;
  static auto* kept = new std::vector<std::shared_ptr<void>>;
  const std::lock_guard lock(mutex);
  kept->push_back(std::move(buffers));
}

}  // namespace

Wire::Wire(Transport& transport, Transport::Lane lane, BufferPool* pool)
    : transport_(transport),
      lane_(lane),
      pool_(pool),
      peers_(std::make_unique<Peer[]>(transport.rank_count)) {}

Wire::~Wire() {
  if (!under_way()) return;
  transport_.lost = true;
  keep_until_exit(std::shared_ptr<Peer[]>(std::move(peers_)));
}

void Wire::send(int to, const Frame& frame) {
  // Below the size up to which MPI sends without first asking the receiver.
  constexpr size_t kFullParcel = 2048;
  Parcel& unsent = peers_[to].unsent;
  unsent.add(frame);
  // A frame is passed on only with all of its parcel's tensors, so it must not wait for later ones.
  if (unsent.bytes.size() >= kFullParcel || !unsent.large.empty()) post(to);
}

void Wire::send_to_all(const Frame& frame) {
  for (int to = 0; to < rank_count(); ++to) {
    if (to != rank()) send(to, frame);
  }
}

void Wire::post(int to) {
  Peer& peer = peers_[to];
  Transfer& transfer = peer.outgoing.emplace_back(Transfer{std::exchange(peer.unsent, {})});
  transfer.requests.push_back(transport_.send(to, lane_, transfer.parcel.bytes));
  for_each_piece(transfer.parcel.large, [&](std::span<std::byte> piece) {
    transfer.requests.push_back(transport_.send(to, Transport::Lane::kElements, piece));
  });
}

bool Wire::finished(Transfer& transfer) {
  auto& requests = transfer.requests;
  while (!requests.empty() && transport_.done(requests.front())) requests.pop_front();
  return requests.empty();
}

bool Wire::flush() {
  bool moved = false;
  for (int to = 0; to < rank_count(); ++to) {
    if (!peers_[to].unsent.bytes.empty()) post(to);
    auto& outgoing = peers_[to].outgoing;
    for (; !outgoing.empty() && finished(outgoing.front()); moved = true) outgoing.pop_front();
  }
  return moved;
}

bool Wire::accept(std::optional<int> from) {
  const std::optional<Transport::Arrival> arrival = transport_.probe(from, lane_);
  if (!arrival) return false;
  Transfer& transfer = peers_[arrival->from].incoming.emplace_back();
  transfer.parcel.bytes.resize(arrival->bytes);
  transfer.requests.push_back(transport_.receive(arrival->from, lane_, transfer.parcel.bytes));
  return true;
}

// Strictly in order, since that alone pairs the receives for elements with their sends.
bool Wire::unpack_arrivals(int from) {
  bool moved = false;
  for (Transfer& transfer : peers_[from].incoming) {
    if (!transfer.frames.empty()) continue;
    if (!finished(transfer)) break;
    transfer.frames = transfer.parcel.unpack(pool_);
    for_each_piece(transfer.parcel.large, [&](std::span<std::byte> piece) {
      transfer.requests.push_back(transport_.receive(from, Transport::Lane::kElements, piece));
    });
    moved = true;
  }
  return moved;
}

bool Wire::collect(FunctionRef<void(int from, Frame&)> take) {
  bool moved = false;
  for (int from = 0; from < rank_count(); ++from) {
    moved |= unpack_arrivals(from);
    auto& incoming = peers_[from].incoming;
    while (!incoming.empty() && !incoming.front().frames.empty() && finished(incoming.front())) {
      // Destroy the parcel first, so that a frame holds the only reference to its tensors.
      std::vector<Frame> frames = std::move(incoming.front().frames);
      incoming.pop_front();
      for (Frame& frame : frames) take(from, frame);
      moved = true;
    }
  }
  return moved;
}

bool Wire::sending() const {
  return std::any_of(peers_.get(), peers_.get() + rank_count(), [](const Peer& peer) {
    return !peer.unsent.bytes.empty() || !peer.outgoing.empty();
  });
}

bool Wire::under_way() const {
  return sending() || std::any_of(peers_.get(), peers_.get() + rank_count(),
                                  [](const Peer& peer) { return !peer.incoming.empty(); });
}

}  // namespace sluice
