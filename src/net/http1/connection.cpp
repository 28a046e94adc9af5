#include "net/http1/connection.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/on_exit.h"
#include "base/text.h"
#include "base/units.h"

namespace airlock::net::http1 {
namespace {

// The buffer starts small, and grows while reads fill it.
constexpr size_t first_capacity = 16 * KiB;
constexpr size_t bulk_capacity = 256 * KiB;

constexpr Duration hangup_poll = 200ms;

Failure closed() { return fail(Code::unavailable, "the connection was closed"); }

// A timer costs more than a read, so a wait with no deadline sets none.
template <class T>
Task<Result<T>> until(Deadline deadline, Task<Result<T>> task, const char* late) {
  if (deadline == Deadline::max()) return task;
  return with_deadline(std::move(task), deadline, late);
}

// Also stops at what can never become a head, such as TLS or bare line feeds, so that the parser
// refuses it at once.
std::optional<size_t> find_end_of_head(std::string_view text, size_t from) {
  if (!text.empty() && (text[0] <= ' ' || text[0] > '~') && text != "\r") return text.size();
  for (size_t at = text.find('\n', from); at != std::string_view::npos;
       at = text.find('\n', at + 1)) {
    const auto lines = text.substr(0, at + 1);
    if (lines.ends_with("\n\r\n") || !lines.ends_with("\r\n")) return lines.size();
  }
  return std::nullopt;
}

iovec as_iovec(std::string_view bytes) { return {const_cast<char*>(bytes.data()), bytes.size()}; }

}  // namespace

Task<Result<void>> Connection::wait_for_input() {
  if (!unread_.empty()) co_return ok();
  unread_ = {};
  buffer_.reset();
  capacity_ = 0;
  filled_buffer_ = false;
  co_return co_await socket_.wait_readable();
}

bool Connection::is_quiet() const { return !polls(POLLIN); }

Task<Result<std::string_view>> Connection::read_head(size_t limit) {
  for (size_t searched = 0;;) {
    while (unread_.starts_with("\r\n")) unread_.remove_prefix(2);
    if (const auto end = find_end_of_head(unread_.substr(0, limit), searched)) {
      const auto head = unread_.substr(0, *end);
      unread_.remove_prefix(*end);
      co_return head;
    }
    if (unread_.size() >= limit) {
      co_return fail(Code::too_large, "the URL and headers are larger than the limit of {}",
                     human_size(limit));
    }
    searched = unread_.size();
    CO_TRY_LET(count, co_await fill());
    if (count == 0) co_return closed();
  }
}

Task<Result<std::string_view>> Connection::read_body(BodyDecoder& decoder, Deadline deadline) {
  while (true) {
    CO_TRY_LET(piece, decoder.take(unread_));
    if (!piece.empty() || decoder.done()) co_return piece;
    CO_TRY_LET(count, co_await until(deadline, fill(), "the body stopped arriving"));
    if (count == 0) CO_TRY(decoder.take_end_of_input());
  }
}

Task<Result<void>> Connection::send(std::string_view first, std::string_view second,
                                    std::string_view third, Deadline deadline) {
  const auto turn = co_await sending_.lock();
  if (!can_send()) co_return closed();
  OnExit unfinished([this] { cut_short_ = true; });
  std::array parts = {first, second, third};
  while (!std::ranges::all_of(parts, &std::string_view::empty)) {
    std::array vectors = {as_iovec(parts[0]), as_iovec(parts[1]), as_iovec(parts[2])};
    const msghdr message{.msg_iov = vectors.data(), .msg_iovlen = vectors.size()};
    const ssize_t sent = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
    if (sent < 0) {
      if (errno != EAGAIN && errno != EINTR) co_return closed();
      CO_TRY(co_await until(deadline, socket_.wait_writable(), "the peer stopped reading"));
      continue;
    }
    auto left = static_cast<size_t>(sent);
    for (auto& part : parts) {
      const size_t taken = std::min(left, part.size());
      part.remove_prefix(taken);
      left -= taken;
    }
  }
  unfinished.dismiss();
  co_return ok();
}

Task<Result<void>> Connection::send_piece(BodyEncoder& encoder, std::string_view bytes) {
  CO_TRY_LET(wrapping, encoder.wrap_piece(bytes.size()));
  co_return co_await send(wrapping.before, bytes, wrapping.after);
}

Task<void> Connection::wait_for_hangup() {
  while (socket_.get() >= 0 && !polls(POLLRDHUP)) {
    // The loop cannot wait for a hangup alone: input that nobody has taken would keep waking it.
    if (!is_quiet()) {
      co_await sleep_for(hangup_poll);
    } else if (!co_await socket_.wait_readable()) {
      co_return;
    }
  }
}

Task<void> Connection::linger(Deadline deadline) {
  shutdown(socket_.get(), SHUT_WR);
  while (steady_now() < deadline) {
    unread_ = {};
    const auto count = co_await until(deadline, fill(), "");
    if (!count || *count == 0) co_return;
  }
}

void Connection::reset() {
  const ::linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  close();
}

Task<Result<size_t>> Connection::fill() {
  make_room();
  const std::span room(buffer_.get() + unread_.size(), capacity_ - unread_.size());
  CO_TRY_LET(count, co_await socket_.read_some(room));
  unread_ = {buffer_.get(), unread_.size() + count};
  filled_buffer_ = count == room.size();
  co_return count;
}

// Leaves what is unread at the front of the buffer, with room behind it.
void Connection::make_room() {
  std::unique_ptr<char[]> old;
  if (unread_.size() == capacity_ || (filled_buffer_ && capacity_ < bulk_capacity)) {
    capacity_ = std::max(first_capacity, capacity_ * 4);
    old = std::exchange(buffer_, std::make_unique_for_overwrite<char[]>(capacity_));
    filled_buffer_ = false;
  }
  if (!unread_.empty() && unread_.data() != buffer_.get()) {
    std::memmove(buffer_.get(), unread_.data(), unread_.size());
  }
  unread_ = {buffer_.get(), unread_.size()};
}

bool Connection::polls(short events) const {
  pollfd watched{.fd = socket_.get(), .events = events};
  return poll(&watched, 1, 0) > 0;
}

}  // namespace airlock::net::http1
