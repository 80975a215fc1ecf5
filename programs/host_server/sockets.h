// The socket calls of the server and its clients, which throw where the system's would return -1.
#pragma once

#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

inline int checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

class Descriptor {
 public:
  Descriptor(int number, const char* call) : number_(checked(number, call)) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  operator int() const { return number_; }

 private:
  int number_;
};

inline sockaddr_in on_loopback(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

// Port 0 picks any free port.
inline Descriptor listen_on(uint16_t port) {
  Descriptor listener(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket");
  const int on = 1;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const sockaddr_in address = on_loopback(port);
  checked(bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
  checked(listen(listener, SOMAXCONN), "listen");
  return listener;
}

inline uint16_t port_of(int listener) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  checked(getsockname(listener, reinterpret_cast<sockaddr*>(&address), &size), "getsockname");
  return ntohs(address.sin_port);
}

inline Descriptor connect_to(uint16_t port) {
  Descriptor connection(socket(AF_INET, SOCK_STREAM, 0), "socket");
  const int on = 1;
  setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const sockaddr_in address = on_loopback(port);
  checked(connect(connection, reinterpret_cast<const sockaddr*>(&address), sizeof address),
          "connect");
  return connection;
}

// Sets the events that the poller reports for the descriptor, under `tag`. 0 stops watching it.
inline void watch(int poller, int descriptor, uint32_t events, int64_t tag) {
  epoll_event event{events, {.u64 = static_cast<uint64_t>(tag)}};
  if (events == 0) {
    epoll_ctl(poller, EPOLL_CTL_DEL, descriptor, nullptr);
  } else if (epoll_ctl(poller, EPOLL_CTL_MOD, descriptor, &event) != 0) {
    checked(epoll_ctl(poller, EPOLL_CTL_ADD, descriptor, &event), "epoll_ctl");
  }
}

// Takes the first whole line out of `text`, without its line ending.
inline std::optional<std::string> take_line(std::string& text) {
  const size_t end = text.find('\n');
  if (end == std::string::npos) return std::nullopt;
  std::string line = text.substr(0, end);
  text.erase(0, end + 1);
  if (line.ends_with('\r')) line.pop_back();
  return line;
}
