#include "base/async_fd.h"

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace airlock {
namespace {

namespace asio = boost::asio;
using asio::posix::stream_descriptor;

constexpr asio::as_tuple_t<asio::use_awaitable_t<>> with_error;

// A call that was cancelled never gets here: it throws at the co_await of this task.
Task<Failure> explain(boost::system::error_code error) {
  if (error == asio::error::operation_aborted || error == asio::error::bad_descriptor) {
    co_return fail(Code::unavailable, "the connection was closed");
  }
  co_return Failure(error_from_errno(error.value()));
}

Task<Result<void>> wait(stream_descriptor& descriptor, stream_descriptor::wait_type until) {
  const auto [error] = co_await descriptor.async_wait(until, with_error);
  if (error) co_return co_await explain(error);
  co_return ok();
}

}  // namespace

struct AsyncFd::Descriptor : stream_descriptor {
  using stream_descriptor::stream_descriptor;
};

AsyncFd::AsyncFd(const Executor& executor, Fd fd)
    : descriptor_(std::make_unique<Descriptor>(executor, fd.get())) {
  fd.release();
  boost::system::error_code unsupported;
  descriptor_->native_non_blocking(true, unsupported);
}

AsyncFd::AsyncFd(AsyncFd&&) noexcept = default;
AsyncFd& AsyncFd::operator=(AsyncFd&&) noexcept = default;
AsyncFd::~AsyncFd() = default;

Task<Result<size_t>> AsyncFd::read_some(std::span<char> buffer) {
  const auto [error, count] =
      co_await descriptor_->async_read_some(asio::buffer(buffer.data(), buffer.size()), with_error);
  if (error && error != asio::error::eof) co_return co_await explain(error);
  co_return count;
}

Task<Result<size_t>> AsyncFd::write_some(std::string_view bytes) {
  const auto [error, count] =
      co_await descriptor_->async_write_some(asio::buffer(bytes), with_error);
  if (error) co_return co_await explain(error);
  co_return count;
}

Task<Result<void>> AsyncFd::write_all(std::string_view bytes) {
  while (!bytes.empty()) {
    CO_TRY_LET(count, co_await write_some(bytes));
    bytes.remove_prefix(count);
  }
  co_return ok();
}

Task<Result<void>> AsyncFd::wait_readable() {
  return wait(*descriptor_, stream_descriptor::wait_read);
}

Task<Result<void>> AsyncFd::wait_writable() {
  return wait(*descriptor_, stream_descriptor::wait_write);
}

int AsyncFd::get() const { return descriptor_->native_handle(); }

void AsyncFd::close() {
  boost::system::error_code already_closed;
  descriptor_->close(already_closed);
}

}  // namespace airlock
