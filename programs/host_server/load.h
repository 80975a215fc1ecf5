// Clients that keep the server busy, and check every answer.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <string>
#include <vector>

#include "sockets.h"

struct Tally {
  std::atomic<int> answered{0};  // Good requests, with the right site.
  std::atomic<int> refused{0};   // Bad ones, with an error.
  std::atomic<int> wrong{0};
  std::atomic<int> repeated{0};
  std::atomic<int> lost{0};
};

// Sends `count` requests, many at a time, and reads until the server hangs up.
inline void be_client(uint16_t port, int count, Tally& tally) {
  constexpr int kAtOnce = 100;
  // Requests, and how their answers begin. The last two fail in the handler and in the model.
  const std::vector<std::pair<std::string, std::string>> kinds{
      {"1 2", "site 0"},  {"9 -1", "site 1"},  {"2 8", "site 2"},   {"7 3", "site 1"},
      {"0 0", "site 0"},  {"-4 20", "site 2"}, {"3 3.5", "site 0"}, {"12 11", "site 1"},
      {"1 two", "error"}, {"1 2 3", "error"}};
  const Descriptor connection = connect_to(port);
  std::vector<int> answers(count);
  std::string in;
  for (int sent = 0, received = 0;;) {
    std::string out;
    for (; sent < std::min(received + kAtOnce, count); ++sent) {
      out += std::to_string(sent) + ' ' + kinds[sent % kinds.size()].first + '\n';
    }
    if (!out.empty()) send(connection, out.data(), out.size(), MSG_NOSIGNAL);
    if (sent == count) shutdown(connection, SHUT_WR);
    std::array<char, 4096> piece{};
    const ssize_t got = read(connection, piece.data(), piece.size());
    if (got <= 0) break;
    in.append(piece.data(), got);
    while (const std::optional<std::string> line = take_line(in)) {
      const int id = std::stoi(*line);
      const std::string& expected = kinds[id % kinds.size()].second;
      ++received;
      ++(++answers.at(id) > 1                                      ? tally.repeated
         : !line->starts_with(std::to_string(id) + ' ' + expected) ? tally.wrong
         : expected == "error"                                     ? tally.refused
                                                                   : tally.answered);
    }
  }
  tally.lost += static_cast<int>(std::ranges::count(answers, 0));
}
