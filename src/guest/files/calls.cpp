#include "guest/files/calls.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/async_fd.h"
#include "base/file.h"
#include "base/workers.h"
#include "guest/files/entries.h"
#include "guest/files/folders.h"
#include "guest/files/upload.h"
#include "guest/limits.h"

namespace airlock::guest::files {
namespace {

constexpr size_t piece_bytes = 256 * KiB;

Task<Result<void>> answer_entry(Stream& stream, std::function<Result<pb::Entry>()> job) {
  CO_TRY_LET(entry, co_await offload(std::move(job)));
  co_return co_await answer(stream, &pb::Reply::mutable_entry, std::move(entry));
}

// A FIFO or a device is waited for on the loop, where that costs no thread.
Task<Result<void>> wait_for_device(Stream& stream, int device,
                                   Task<Result<void>> (AsyncFd::*ready)(),
                                   const std::string& path) {
  Fd copy(fcntl(device, F_DUPFD_CLOEXEC, 0));
  if (!copy) co_return fail_errno("wait for {}", path);
  AsyncFd watched(co_await this_executor, std::move(copy));
  auto wait = with_deadline((watched.*ready)(), deadline_in(max_device_silence),
                            fmt::format("{} is not a regular file, and has gone silent", path));
  co_return co_await while_wanted(stream, std::move(wait));
}

struct Download {
  Fd file;
  pb::Entry entry;
};

Result<Download> open_download(const pb::Identity& identity, const pb::ReadFile& call) {
  TRY_LET(target, Target::find(identity, call.path()));
  TRY_LET(entry, describe(target.path, target.caller.accounts));
  if (entry.type() == pb::Entry::FOLDER) {
    return fail(Code::invalid_argument, "{} is a directory", target.path);
  }
  TRY_LET(file, open_file(target.path, O_RDONLY | O_NONBLOCK | O_NOCTTY));
  // The path may have been given to another file since it was described.
  TRY_LET(size, file_size(file.get()));
  entry.set_size(size);
  if (call.offset() > 0 && lseek(file.get(), static_cast<off_t>(call.offset()), SEEK_SET) < 0) {
    return fail(Code::invalid_argument, "cannot read {} from byte {}", target.path, call.offset());
  }
  return Download{std::move(file), std::move(entry)};
}

struct Piece {
  size_t size = 0;
  bool is_last = false;
};

// Fills the buffer, unless the file ends or would block.
Result<Piece> read_piece(const Download& download, std::span<char> buffer) {
  Piece piece;
  while (piece.size < buffer.size() && !piece.is_last) {
    const auto room = buffer.subspan(piece.size);
    const ssize_t got = ::read(download.file.get(), room.data(), room.size());
    if (got < 0 && errno == EAGAIN) break;
    if (got < 0) return fail_errno("read {}", download.entry.path());
    piece.size += got;
    piece.is_last = got == 0;
  }
  return piece;
}

// What the page cache holds needs no worker. Anything else, a failure too, gives 0.
size_t read_cached(const Download& download, std::span<char> buffer) {
  if (download.entry.type() != pb::Entry::FILE) return 0;
  const iovec room{buffer.data(), buffer.size()};
  return std::max<ssize_t>(preadv2(download.file.get(), &room, 1, -1, RWF_NOWAIT), 0);
}

// Gives what is left, which is nothing unless the file would block.
Result<std::string_view> write_piece(const Upload& upload, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t put = ::write(upload.fd(), bytes.data(), bytes.size());
    if (put < 0 && errno == EAGAIN) break;
    if (put < 0 && errno == EPIPE) {
      return fail(Code::invalid_argument, "write {}: nothing is reading from it", upload.path());
    }
    if (put <= 0) return wrap(error_from_errno(put < 0 ? errno : EIO), "write {}", upload.path());
    bytes.remove_prefix(put);
  }
  return bytes;
}

Task<Result<void>> write_fully(Stream& stream, const Upload& upload, std::string_view bytes) {
  while (!bytes.empty()) {
    CO_TRY_LET(left, co_await offload([&] { return write_piece(upload, bytes); }));
    bytes = left;
    if (bytes.empty()) break;
    CO_TRY(co_await wait_for_device(stream, upload.fd(), &AsyncFd::wait_writable, upload.path()));
  }
  co_return ok();
}

Task<Result<void>> receive_contents(Stream& stream, const Upload& upload) {
  std::string piece;
  for (;;) {
    CO_TRY_LET(frame, co_await stream.receive());
    if (!frame) co_return co_await write_fully(stream, upload, piece);
    if (frame->kind != channel::FrameKind::data) {
      co_return fail(Code::invalid_argument, "write {}: expected its bytes", upload.path());
    }
    piece += frame->payload;
    if (piece.size() < piece_bytes) continue;
    CO_TRY(co_await write_fully(stream, upload, piece));
    piece.clear();
  }
}

}  // namespace

Task<Result<void>> stat(Stream& stream, Identity identity, const pb::Path& call) {
  return answer_entry(stream, [identity, &call]() -> Result<pb::Entry> {
    TRY_LET(target, Target::find(*identity, call));
    return describe(target.path, target.caller.accounts);
  });
}

Task<Result<void>> list(Stream& stream, Identity identity, const pb::ListFolder& call) {
  const auto open = [&]() -> Result<Listing> {
    TRY_LET(target, Target::find(*identity, call.path()));
    return Listing::open(std::move(target), call.depth());
  };
  CO_TRY_LET(listing, co_await offload(open));
  while (!listing.finished()) {
    CO_TRY_LET(batch, co_await offload([&] { return listing.next_batch(); }));
    CO_TRY(co_await answer(stream, &pb::Reply::mutable_entries, std::move(batch)));
  }
  co_return ok();
}

Task<Result<void>> make_folder(Stream& stream, Identity identity, const pb::Path& call) {
  return answer_entry(stream, [identity, &call]() -> Result<pb::Entry> {
    TRY_LET(target, Target::find(*identity, call));
    TRY(make_new_folder(target.path, target.caller.user));
    return describe(target.path, target.caller.accounts);
  });
}

Task<Result<void>> move(Stream& stream, Identity identity, const pb::Move& call) {
  return answer_entry(stream, [identity, &call]() -> Result<pb::Entry> {
    TRY_LET(source, Target::find(*identity, call.source()));
    TRY_LET(destination, source.caller.resolve(call.destination()));
    TRY(move_path(source.path, destination, source.caller.user));
    return describe(destination, source.caller.accounts);
  });
}

Task<Result<void>> remove(Stream& stream, Identity identity, const pb::Path& call) {
  const auto job = [&]() -> Result<void> {
    TRY_LET(target, Target::find(*identity, call));
    return remove_tree(target.path);
  };
  CO_TRY(co_await offload(job));
  co_return co_await answer_done(stream);
}

Task<Result<void>> sync(Stream& stream) {
  co_await offload([] { ::sync(); });
  co_return co_await answer_done(stream);
}

Task<Result<void>> read(Stream& stream, Identity identity, const pb::ReadFile& call) {
  CO_TRY_LET(download, co_await offload([&] { return open_download(*identity, call); }));
  CO_TRY(co_await answer(stream, &pb::Reply::mutable_entry, download.entry));

  // One byte more than the file holds finds its end in the same trip.
  std::string buffer(std::clamp<size_t>(download.entry.size() + 1, 16 * KiB, piece_bytes), '\0');
  const bool is_long = buffer.size() == piece_bytes;
  for (uint64_t wanted = call.has_length() ? call.length() : UINT64_MAX; wanted > 0;) {
    const std::span room(buffer.data(), std::min(wanted, buffer.size()));
    if (const size_t cached = is_long ? read_cached(download, room) : 0; cached > 0) {
      CO_TRY(co_await stream.send(channel::FrameKind::data, {buffer.data(), cached}));
      wanted -= cached;
      continue;
    }
    CO_TRY_LET(piece, co_await offload([&] { return read_piece(download, room); }));
    if (piece.size > 0) {
      CO_TRY(co_await stream.send(channel::FrameKind::data, {buffer.data(), piece.size}));
    }
    if (piece.is_last) break;
    wanted -= piece.size;
    if (piece.size == room.size()) continue;
    CO_TRY(co_await wait_for_device(stream, download.file.get(), &AsyncFd::wait_readable,
                                    download.entry.path()));
  }
  co_return ok();
}

Task<Result<void>> write(Stream& stream, Identity identity, const pb::WriteFile& call) {
  const auto begin = [&]() -> Result<Upload> {
    TRY_LET(target, Target::find(*identity, call.path()));
    return Upload::begin(std::move(target), call.metadata());
  };
  CO_TRY_LET(upload, co_await offload(begin));
  if (const auto received = co_await receive_contents(stream, upload); !received) {
    // Giving back the blocks of a large draft takes a while.
    co_await offload([&] { const Upload discarded = std::move(upload); });
    co_return received;
  }
  co_return co_await answer_entry(stream, [&] { return upload.commit(); });
}

}  // namespace airlock::guest::files
