#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "base/condition.h"
#include "channel/frames.h"
#include "channel/session.h"
#include "channel/stream.h"

struct nghttp2_session;

namespace airlock::channel {

// The most that a stream's sender can be ahead of its reader.
inline constexpr size_t stream_window = 256 * KiB;

// A few streams that have carried that much may go further, so that bulk data need not wait.
inline constexpr size_t wide_window = 1 * MiB;
inline constexpr size_t max_wide_streams = 8;

class Multiplexer;

// What a Stream and its multiplexer share. Either may go first.
struct Call {
  Multiplexer* multiplexer = nullptr;  // Null once nothing more can pass.
  int32_t id = 0;
  std::optional<Error> cut;  // Why not.
  Condition changed;

  ByteQueue unsent;
  std::string_view lent;   // Follows `unsent`, and only within Multiplexer::send().
  bool announced = false;  // Our HEADERS have been submitted.
  bool finished = false;
  bool finish_sent = false;
  bool dropped = false;  // The Stream is gone.

  FrameReader incoming;
  size_t uncredited = 0;  // Bytes that came, and that the peer may not yet replace.
  size_t window = stream_window;
  size_t credited = 0;  // Since a wider window was last considered.
  bool peer_finished = false;
};

std::unique_ptr<Stream> make_stream(std::shared_ptr<Call> call);

// The streams of one session, as HTTP/2 with empty headers. It does no I/O.
class Multiplexer {
 public:
  using Accepted = std::function<void(std::unique_ptr<Stream>)>;

  // `has_output` is notified when a stream has given write_to() something to do.
  Multiplexer(Role role, Condition& has_output, Accepted accepted);
  Multiplexer(const Multiplexer&) = delete;
  Multiplexer& operator=(const Multiplexer&) = delete;
  ~Multiplexer();

  Result<std::unique_ptr<Stream>> open();
  void cut_all(const Error& reason);

  // After a failure of either, the multiplexer is of no more use. Streams may write to the session
  // later by themselves, so it must outlive the multiplexer.
  Result<void> receive(std::string_view bytes);
  Result<void> write_to(Session& session);
  bool wants_to_write() const;

  // Grows with every byte that a stream sends or is given.
  uint64_t progress() const { return progress_; }

  // For streams, while their calls are open.
  size_t send_window(const Call& call) const;
  void send(Call& call, std::string_view bytes);
  void flush(Call& call);
  void credit(Call& call);
  void drop(Call& call);

 private:
  struct Callbacks;

  std::shared_ptr<Call> add(int32_t id);
  Call* find(int32_t id);
  void widen_if_free(Call& call);
  int reject(std::string why);
  Result<void> verdict(int64_t status);

  Role role_;
  Condition& has_output_;
  Accepted accepted_;
  nghttp2_session* http2_ = nullptr;
  std::map<int32_t, std::shared_ptr<Call>> calls_;
  Session* writing_to_ = nullptr;
  std::optional<std::string> fault_;
  int settings_frames_ = 0;
  uint64_t progress_ = 0;
};

}  // namespace airlock::channel
