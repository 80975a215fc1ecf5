// The server's side of its clients' connections: lines in, and a line out for each.
#pragma once

#include <array>
#include <chrono>
#include <functional>
#include <map>

#include "sockets.h"

class Connections {
 public:
  using OnLine = std::function<void(int64_t client, std::string line)>;

  // The poller reports a client under its number, which is above any other tag.
  Connections(int poller, OnLine on_line) : poller_(poller), on_line_(std::move(on_line)) {}

  void accept_from(int listener) {
    for (int accepted = 0; (accepted = accept4(listener, nullptr, nullptr, SOCK_NONBLOCK)) >= 0;) {
      update(clients_.emplace(++last_number_, Client{{accepted, "accept"}}).first);
    }
  }

  void serve(int64_t number) {
    const auto found = clients_.find(number);
    if (found == clients_.end()) return;
    Client& client = found->second;
    std::array<char, kLongestLine> piece{};
    const ssize_t got = wants_input(client) ? read(client.socket, piece.data(), piece.size()) : -1;
    if (got > 0) client.in.append(piece.data(), got);
    while (std::optional<std::string> line = take_line(client.in)) {
      ++client.unanswered;
      on_line_(number, std::move(*line));
    }
    client.has_ended |= got == 0 || client.in.size() > kLongestLine ||
                        (got < 0 && wants_input(client) && errno != EAGAIN);
    update(found);
  }

  // The client may be gone, or may have belonged to an earlier process.
  void answer(int64_t number, const std::string& line) {
    const auto found = clients_.find(number);
    if (found == clients_.end()) return;
    found->second.out += line + '\n';
    --found->second.unanswered;
    update(found);
  }

 private:
  static constexpr size_t kLongestLine = 4096;
  static constexpr int kMostUnanswered = 1000;

  struct Client {
    Descriptor socket;
    std::string in;
    std::string out;
    int unanswered = 0;
    bool has_ended = false;  // The client's input has ended.
  };

  // A client that asks faster than it reads has to wait, so that nothing here grows without bound.
  static bool wants_input(const Client& client) {
    return !client.has_ended && client.unanswered < kMostUnanswered && client.out.empty();
  }

  void update(std::map<int64_t, Client>::iterator found) {
    Client& client = found->second;
    bool is_broken = false;
    if (!client.out.empty()) {
      const ssize_t sent = send(client.socket, client.out.data(), client.out.size(), MSG_NOSIGNAL);
      is_broken = sent < 0 && errno != EAGAIN;
      if (sent > 0) client.out.erase(0, sent);
    }
    if (is_broken || (client.has_ended && client.unanswered == 0 && client.out.empty())) {
      clients_.erase(found);
      return;
    }
    const uint32_t events =
        (wants_input(client) ? EPOLLIN : 0U) | (client.out.empty() ? 0U : EPOLLOUT);
    watch(poller_, client.socket, events, found->first);
  }

  int poller_;
  OnLine on_line_;
  std::map<int64_t, Client> clients_;
  // Starts from the clock, since a snapshot may hold client numbers of an earlier process.
  int64_t last_number_ = std::chrono::system_clock::now().time_since_epoch().count();
};
