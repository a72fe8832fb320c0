// An HTTP server on a loopback port of the system's choosing, which answers as a test scripts it.
#pragma once

#include "support/catch.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

/// The bytes of a reply. With `hang`, the connection then stays open until the client leaves.
struct Reply {
  std::string bytes;
  bool hang = false;
};

inline Reply reply(int status, std::string_view body, const std::string& headers = "") {
  return {"HTTP/1.1 " + std::to_string(status) + " Status\r\nConnection: close\r\n" + headers +
          "Content-Length: " + std::to_string(body.size()) + "\r\n\r\n" + std::string(body)};
}

/// A socket that holds a loopback port. Unless it listens, connections to it are refused.
class LoopbackPort {
 public:
  LoopbackPort() {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof(address);
    REQUIRE(::bind(socket_, reinterpret_cast<sockaddr*>(&address), size) == 0);
    REQUIRE(::getsockname(socket_, reinterpret_cast<sockaddr*>(&address), &size) == 0);
    url_ = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
  }
  LoopbackPort(const LoopbackPort&) = delete;
  LoopbackPort& operator=(const LoopbackPort&) = delete;
  ~LoopbackPort() { ::close(socket_); }

  [[nodiscard]] int socket() const { return socket_; }
  [[nodiscard]] const std::string& url() const { return url_; }

 private:
  int socket_ = ::socket(AF_INET, SOCK_STREAM, 0);
  std::string url_;
};

class Server {
 public:
  /// `answer` is given the path of each request, on the server's thread.
  explicit Server(std::function<Reply(const std::string&)> answer) : answer_(std::move(answer)) {
    REQUIRE(::listen(port_.socket(), 8) == 0);
    thread_ = std::thread([this] {
      while (wait_for(port_.socket())) serve(::accept(port_.socket(), nullptr, nullptr));
    });
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() {
    stopped_ = true;
    thread_.join();
  }

  [[nodiscard]] const std::string& url() const { return port_.url(); }

  [[nodiscard]] std::vector<std::string> requests() const {
    const std::lock_guard lock(mutex_);
    return requests_;
  }

 private:
  [[nodiscard]] bool wait_for(int socket) const {
    pollfd readable{socket, POLLIN, 0};
    while (!stopped_ && ::poll(&readable, 1, 10) <= 0) {
    }
    return !stopped_;
  }

  bool receive(int client, std::string& text) const {
    std::array<char, 1024> buffer{};
    const auto count = wait_for(client) ? ::recv(client, buffer.data(), buffer.size(), 0) : 0;
    if (count > 0) text.append(buffer.data(), static_cast<std::size_t>(count));
    return count > 0;
  }

  void serve(int client) {
    std::string request;
    while (!request.ends_with("\r\n\r\n") && receive(client, request)) {
    }
    if (request.starts_with("GET ")) {
      const std::string path = request.substr(4, request.find(' ', 4) - 4);
      {
        const std::lock_guard lock(mutex_);
        requests_.push_back(path);
      }
      const auto [bytes, hang] = answer_(path);
      ::send(client, bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (hang) receive(client, request);
    }
    ::close(client);
  }

  LoopbackPort port_;
  std::function<Reply(const std::string&)> answer_;
  mutable std::mutex mutex_;
  std::vector<std::string> requests_;
  std::atomic<bool> stopped_ = false;
  std::thread thread_;
};
