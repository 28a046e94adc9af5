#include "gateway/udp.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "gateway/dns/server.h"
#include "gateway/packets.h"
#include "gateway/route.h"
#include "gateway/sockets.h"

namespace airlock::gateway {
namespace {

constexpr size_t max_datagram = 65507;
constexpr size_t max_waiting_bytes = 64 * KiB;
constexpr int datagrams_per_turn = 32;

}  // namespace

struct Udp::Conversation {
  Route route;
  std::optional<AsyncFd> socket;
  std::vector<std::string> waiting;  // For the socket.
  size_t waiting_bytes = 0;
  Deadline last_used = steady_now();
  bool ended = false;
  Condition changed;

  void send(std::string_view payload) {
    last_used = steady_now();
    if (socket) {
      ::send(socket->get(), payload.data(), payload.size(), 0);
    } else if (waiting_bytes < max_waiting_bytes) {
      waiting_bytes += sizeof(std::string) + payload.size();
      waiting.emplace_back(payload);
    }
  }

  void end() {
    ended = true;
    changed.notify_all();
  }

  Task<void> until_ended() {
    while (!ended && steady_now() < last_used + udp_idle_time) {
      co_await changed.wait_until(last_used + udp_idle_time);
    }
  }
};

Task<Result<void>> Udp::serve() {
  buffer_ = std::make_unique_for_overwrite<char[]>(max_datagram);
  const Executor executor = co_await this_executor;
  for (int taken = 1;; ++taken) {
    sockaddr_in source{};
    sockaddr_in destination{};
    iovec data{buffer_.get(), max_datagram};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof destination)> control{};
    msghdr message{&source, sizeof source, &data, 1, control.data(), control.size()};
    const ssize_t size = recvmsg(socket_.get(), &message, 0);
    if (size < 0) {
      CO_TRY(co_await socket_.wait_readable());
    } else if (const cmsghdr* original = CMSG_FIRSTHDR(&message)) {
      std::memcpy(&destination, CMSG_DATA(original), sizeof destination);
      take(executor, {endpoint_of(source), endpoint_of(destination)},
           {buffer_.get(), static_cast<size_t>(size)});
    }
    receiving_.spend(1);
    co_await receiving_.wait();
    if (taken % datagrams_per_turn == 0) co_await sleep_for(0s);
    taken %= datagrams_per_turn;
  }
}

void Udp::take(const Executor& executor, const Ends& ends, std::string_view payload) {
  if (ends.dialled.port == dns_port) {
    if (shared_.lookup_pace.is_overdrawn()) return;
    spawn(executor, answer_dns(ends, std::string(payload)));
    return;
  }
  auto found = conversations_.find(ends);
  if (found == conversations_.end()) {
    if (opening_.is_overdrawn()) return;
    opening_.spend(1);
    auto destination = shared_.destination_of(ends.dialled, egress::Transport::udp);
    const auto verdict = judge_connection(shared_.rights, destination).verdict;
    if (!verdict.allowed) {
      shared_.record(destination, "udp", verdict.reason);
      send_packet(ends, port_unreachable(ends.dialled, ends.guest));
      return;
    }
    if (conversations_.size() >= max_udp_flows) {
      const auto oldest = std::ranges::min_element(
          conversations_, {}, [](const auto& entry) { return entry.second->last_used; });
      conversations_.extract(oldest).mapped()->end();
    }
    const auto fresh = std::make_shared<Conversation>(Route(shared_, std::move(destination)));
    found = conversations_.emplace(ends, fresh).first;
    spawn(executor, converse(ends, fresh));
  }
  if (shared_.from_guest.is_overdrawn()) return;
  shared_.from_guest.spend(payload.size());
  found->second->send(payload);
}

Task<void> Udp::answer_dns(Ends ends, std::string query) {
  const auto reply = co_await dns::answer(shared_, std::move(query), egress::Transport::udp);
  if (reply) send_to_guest(ends, *reply);
}

Task<void> Udp::converse(Ends ends, std::shared_ptr<Conversation> conversation) {
  const auto outcome =
      co_await unless(conversation->until_ended(), relay_replies(ends, *conversation));
  if (conversation->ended) co_return;
  if (outcome) send_packet(ends, port_unreachable(ends.dialled, ends.guest));
  conversations_.erase(ends);
}

Task<Result<void>> Udp::relay_replies(Ends ends, Conversation& conversation) {
  if (conversation.ended) co_return ok();
  CO_TRY_LET(socket, co_await conversation.route.open_datagrams());
  if (conversation.ended) co_return ok();
  shared_.record(conversation.route.destination(), "udp", "allowed");
  conversation.socket.emplace(co_await this_executor, std::move(socket));
  for (const auto& payload : std::exchange(conversation.waiting, {})) conversation.send(payload);

  while (!conversation.ended) {
    const ssize_t size = recv(conversation.socket->get(), buffer_.get(), max_datagram, 0);
    if (size < 0 && errno != EAGAIN) co_return fail_errno("receive");
    if (size >= 0 && !shared_.to_guest.is_overdrawn()) {
      shared_.to_guest.spend(size);
      conversation.last_used = steady_now();
      send_to_guest(ends, {buffer_.get(), static_cast<size_t>(size)});
    }
    CO_TRY(co_await conversation.socket->wait_readable());
  }
  co_return ok();
}

void Udp::send_to_guest(const Ends& ends, std::string_view payload) {
  packet_id_ = packet_id_ % UINT16_MAX + 1;
  for (const auto& packet : udp_packets(ends.dialled, ends.guest, payload, packet_id_)) {
    send_packet(ends, packet);
  }
}

void Udp::send_packet(const Ends& ends, const std::string& packet) {
  const sockaddr_in guest{AF_INET, 0, {htonl(ends.guest.address.v4())}};
  sendto(raw_.get(), packet.data(), packet.size(), MSG_DONTWAIT,
         reinterpret_cast<const sockaddr*>(&guest), sizeof guest);
}

void Udp::reconsider() {
  std::erase_if(conversations_, [this](const auto& entry) {
    const Route& route = entry.second->route;
    if (route.is_still_allowed()) return false;
    shared_.record(route.destination(), "udp", "revoked");
    entry.second->end();
    return true;
  });
}

}  // namespace airlock::gateway
