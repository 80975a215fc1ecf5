#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "base/function_ref.h"
#include "executor/ranks/frame.h"
#include "executor/ranks/transport.h"

namespace sluice {

// Frames to and from every other rank, in order, on one lane. One thread uses it.
class Wire {
 public:
  Wire(Transport& transport, Transport::Lane lane, BufferPool* pool);
  Wire(const Wire&) = delete;
  Wire& operator=(const Wire&) = delete;
  // If anything is still under way, the transport is lost.
  ~Wire();

  int rank() const { return transport_.rank; }
  int rank_count() const { return transport_.rank_count; }

  // The frame may wait for the next flush(), to share a message with others.
  void send(int to, const Frame& frame);
  void send_to_all(const Frame& frame);

  // These return whether anything happened.
  bool flush();
  // Starts to receive a parcel that has been sent, by any rank if `from` is absent.
  bool accept(std::optional<int> from);
  // Passes on the frames that have arrived whole.
  bool collect(FunctionRef<void(int from, Frame&)> take);

  bool sending() const;
  bool under_way() const;

 private:
  struct Transfer {
    Parcel parcel;
    std::deque<Transport::Request> requests;
    std::vector<Frame> frames;  // Of an incoming parcel, once its bytes have arrived.
  };
  struct Peer {
    Parcel unsent;
    std::deque<Transfer> outgoing;
    std::deque<Transfer> incoming;
  };

  void post(int to);
  bool finished(Transfer& transfer);
  bool unpack_arrivals(int from);

  Transport& transport_;
  const Transport::Lane lane_;
  BufferPool* const pool_;
  std::unique_ptr<Peer[]> peers_;
};

}  // namespace sluice
