#include "channel/endpoint.h"

#include <array>
#include <cerrno>
#include <span>

#include "base/on_exit.h"
#include "base/random.h"

namespace airlock::channel {
namespace {

// A guest that keeps talking, with not a byte for any stream, is listened to slowly.
constexpr int max_fruitless_reads = 256;
constexpr Duration fruitless_pause = 50ms;

// Shared by every channel, since nothing is left in it while a task waits.
thread_local std::array<char, 4 * chunk_bytes> read_buffer;

Session new_session(Role role) {
  return role == Role::host ? Session::host(random_name(name_bytes)) : Session::guest();
}

bool is_open(const AsyncFd& connection) { return connection.get() >= 0; }
bool should_retry() { return errno == EAGAIN || errno == EINTR; }

// As read(). A serial port gives one page at a time, however much it holds.
ssize_t read_what_has_come(const AsyncFd& connection) {
  constexpr ssize_t page_bytes = 4 * KiB;
  for (size_t filled = 0;;) {
    const auto room = std::span(read_buffer).subspan(filled);
    const ssize_t size = ::read(connection.get(), room.data(), room.size());
    if (size <= 0) return filled > 0 ? static_cast<ssize_t>(filled) : size;
    filled += size;
    if (size != page_bytes || filled == read_buffer.size()) return static_cast<ssize_t>(filled);
  }
}

}  // namespace

Endpoint::Endpoint(Role role, Multiplexer::Accepted accepted)
    : role_(role), accepted_(std::move(accepted)), session_(new_session(role)) {
  restarted();
}

void Endpoint::begin_connection() {
  hang_up();
  if (role_ == Role::host) return session_.greet(random_name(name_bytes));
  session_.await_greeting();
}

// The two halves end because the descriptor is closed, not by cancellation: the first exception
// in an emulated guest is slow, and this is on the way from a restore to the first reply.
Task<Result<void>> Endpoint::carry(Fd connection) {
  if (closed_) co_return ok();
  const auto carrier = std::make_shared<AsyncFd>(co_await this_executor, std::move(connection));
  connection_ = carrier;
  changed_.notify_all();
  const OnExit release([&] { carrier->close(); });
  std::optional<Result<void>> written;
  std::optional<Result<void>> read;
  co_await both(store(write_to(*carrier), written), store(read_from(*carrier), read));
  co_return *read ? *written : *read;
}

Task<void> Endpoint::end_unless_resumed(Deadline deadline) {
  const auto lost = connection_;
  if (!lost || is_open(*lost)) co_return;
  while (!closed_ && connection_ == lost) {
    if (steady_now() >= deadline) {
      co_return end_session({Code::unavailable, "the host has been away for too long"});
    }
    co_await changed_.wait_until(deadline);
  }
}

void Endpoint::hang_up() {
  if (connection_) connection_->close();
  has_output_.notify_all();
}

Task<Result<void>> Endpoint::read_from(AsyncFd& connection) {
  const OnExit stop_writing([&] {
    connection.close();
    has_output_.notify_all();
  });
  uint64_t progress = streams_->progress();
  // Waiting before every read lets the rest of the loop run between two.
  for (int fruitless = 0; co_await connection.wait_readable() && is_open(connection);) {
    const ssize_t size = read_what_has_come(connection);
    if (size == 0) break;
    if (size < 0 && should_retry()) continue;
    if (size < 0) co_return fail_errno("read from the channel");
    CO_TRY(take({read_buffer.data(), static_cast<size_t>(size)}));

    if (std::exchange(progress, streams_->progress()) != streams_->progress()) {
      fruitless = 0;
    } else if (fruitless < max_fruitless_reads) {
      ++fruitless;
    } else if (role_ == Role::host) {
      co_await sleep_for(fruitless_pause);
    }
  }
  co_return ok();
}

Result<void> Endpoint::take(std::string_view bytes) {
  const bool was_in_step = session_.in_step();
  auto taken = session_.receive(bytes, *this);
  if (!taken) end_session(taken.error());
  if (!was_in_step && session_.in_step()) changed_.notify_all();
  if (session_.has_output() || streams_->wants_to_write()) has_output_.notify_all();
  return taken;
}

// It cannot hog the loop: it stops when the session is full, and only a read makes room.
Task<Result<void>> Endpoint::write_to(AsyncFd& connection) {
  const OnExit stop_reading([&] { connection.close(); });
  while (is_open(connection)) {
    if (const auto filled = streams_->write_to(session_); !filled) {
      end_session(filled.error());
      if (role_ == Role::host) co_return filled;
    }
    const auto bytes = session_.output();
    if (bytes.empty()) {
      co_await has_output_.wait();
    } else if (const ssize_t size = ::write(connection.get(), bytes.data(), bytes.size());
               size >= 0) {
      session_.advance(size);
    } else if (!should_retry()) {
      co_return fail_errno("write to the channel");
    } else if (!co_await connection.wait_writable()) {
      break;
    }
  }
  co_return ok();
}

void Endpoint::end_session(const Error& reason) {
  streams_->cut_all({Code::unavailable, reason.message});
  restarted();
  if (role_ == Role::guest) return session_.refuse();
  session_ = new_session(role_);
}

void Endpoint::close(const Error& reason) {
  if (closed_) return;
  closed_ = reason;
  hang_up();
  streams_->cut_all(reason);
  changed_.notify_all();
}

Result<std::unique_ptr<Stream>> Endpoint::open() {
  if (closed_) return Failure(*closed_);
  return streams_->open();
}

}  // namespace airlock::channel
