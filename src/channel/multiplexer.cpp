#include "channel/multiplexer.h"

#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "base/on_exit.h"

namespace airlock::channel {
namespace {

constexpr size_t http2_header_bytes = 9;
constexpr size_t max_data_bytes = frame_header_bytes + chunk_bytes;

// Less than this waits for the rest of the loop's turn, to share a frame with what follows.
constexpr size_t bulk_bytes = 16 * KiB;

// A stream can have its HEADERS, a WINDOW_UPDATE and a RST_STREAM waiting.
constexpr size_t max_queued_frames = 8 * max_streams;

// With sound arguments, nghttp2 fails in these calls only for lack of memory.
void need(int status) {
  if (status == NGHTTP2_ERR_NOMEM) throw std::bad_alloc();
}

std::string_view as_text(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

bool ends_stream(const nghttp2_frame_hd& header) {
  return (header.type == NGHTTP2_DATA || header.type == NGHTTP2_HEADERS) &&
         (header.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

}  // namespace

struct Multiplexer::Callbacks {
  static Multiplexer& of(void* self) { return *static_cast<Multiplexer*>(self); }

  // Only what a guest has a use for: nothing that asks for an answer or for memory.
  static int frame_begins(nghttp2_session*, const nghttp2_frame_hd* header, void* self) {
    if (of(self).role_ == Role::guest) return 0;
    const bool expected =
        header->type == NGHTTP2_DATA || header->type == NGHTTP2_WINDOW_UPDATE ||
        header->type == NGHTTP2_RST_STREAM ||
        (header->type == NGHTTP2_HEADERS && header->length == 0) ||
        (header->type == NGHTTP2_SETTINGS && ++of(self).settings_frames_ <= 2);  // Its own; an ack.
    if (expected) return 0;
    return of(self).reject(fmt::format("an unexpected frame of type {}", header->type));
  }

  static int frame_is_invalid(nghttp2_session*, const nghttp2_frame*, int error, void* self) {
    return of(self).reject(nghttp2_strerror(error));
  }

  static int frame_came(nghttp2_session*, const nghttp2_frame* frame, void* self) {
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
      if (of(self).role_ == Role::host) return of(self).reject("a stream was opened");
      of(self).accepted_(make_stream(of(self).add(frame->hd.stream_id)));
    }
    if (frame->hd.type == NGHTTP2_SETTINGS) {
      for (const auto& [id, call] : of(self).calls_) call->changed.notify_all();  // New windows.
    }
    Call* call = of(self).find(frame->hd.stream_id);
    if (call == nullptr) return 0;
    call->changed.notify_all();
    if (!ends_stream(frame->hd)) return 0;
    if (!call->dropped && call->incoming.within_frame()) {
      return of(self).reject("a stream ended within a frame");
    }
    call->peer_finished = true;
    return 0;
  }

  static int data_came(nghttp2_session* http2, uint8_t, int32_t id, const uint8_t* bytes,
                       size_t size, void* self) {
    // Only streams hold a sender back, so that a slow one stalls no other.
    nghttp2_session_consume_connection(http2, size);
    Call* call = of(self).find(id);
    if (call == nullptr || call->dropped) return 0;
    call->uncredited += size;
    if (call->uncredited > call->window) return of(self).reject("a stream overran its window");
    if (auto fed = call->incoming.feed(as_text(bytes, size)); !fed) {
      return of(self).reject(fed.error().message);
    }
    of(self).progress_ += size;
    call->changed.notify_all();
    return 0;
  }

  // nghttp2 cuts this down to what the peer allows.
  static ssize_t longest_data(nghttp2_session*, uint8_t, int32_t, int32_t, int32_t, uint32_t,
                              void*) {
    return max_data_bytes;
  }

  static ssize_t measure_data(nghttp2_session*, int32_t id, uint8_t*, size_t most, uint32_t* flags,
                              nghttp2_data_source*, void* self) {
    const Call* call = of(self).find(id);
    if (call == nullptr) return NGHTTP2_ERR_DEFERRED;
    const size_t waiting = call->unsent.size() + call->lent.size();
    if (waiting == 0 && !call->finished) return NGHTTP2_ERR_DEFERRED;
    const size_t size = std::min(most, waiting);
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (call->finished && size == waiting) *flags |= NGHTTP2_DATA_FLAG_EOF;
    return static_cast<ssize_t>(size);
  }

  static int send_data(nghttp2_session*, nghttp2_frame* frame, const uint8_t* header, size_t size,
                       nghttp2_data_source*, void* self) {
    Session& session = *of(self).writing_to_;
    Call& call = *of(self).find(frame->hd.stream_id);
    of(self).progress_ += size;
    session.send(as_text(header, http2_header_bytes));
    while (size > 0 && !call.unsent.empty()) {
      const auto piece = call.unsent.peek(size);
      session.send(piece);
      size -= piece.size();
      call.unsent.drop(piece.size());
    }
    session.send(call.lent.substr(0, size));
    call.lent.remove_prefix(size);
    call.changed.notify_all();
    return session.has_room() ? 0 : NGHTTP2_ERR_PAUSE;
  }

  static int frame_went(nghttp2_session*, const nghttp2_frame* frame, void* self) {
    if (frame->hd.type == NGHTTP2_GOAWAY) {
      return of(self).reject(nghttp2_http2_strerror(frame->goaway.error_code));
    }
    Call* call = of(self).find(frame->hd.stream_id);
    if (call == nullptr || !ends_stream(frame->hd)) return 0;
    call->finish_sent = true;
    if (call->dropped && !call->peer_finished) of(self).drop(*call);
    return 0;
  }

  static int stream_closed(nghttp2_session*, int32_t id, uint32_t, void* self) {
    if (auto entry = of(self).calls_.extract(id)) {
      end(*entry.mapped(), {Code::unavailable, "the other end has left the call"});
    }
    return 0;
  }

  static void end(Call& call, Error reason) {
    call.multiplexer = nullptr;
    call.cut = std::move(reason);
    call.changed.notify_all();
  }

  static constexpr nghttp2_data_provider data{.read_callback = measure_data};
};

Multiplexer::Multiplexer(Role role, Condition& has_output, Accepted accepted)
    : role_(role), has_output_(has_output), accepted_(std::move(accepted)) {
  nghttp2_session_callbacks* callbacks = nullptr;
  need(nghttp2_session_callbacks_new(&callbacks));
  const OnExit free_callbacks([&] { nghttp2_session_callbacks_del(callbacks); });
  nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, Callbacks::frame_begins);
  nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks,
                                                               Callbacks::frame_is_invalid);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, Callbacks::frame_came);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, Callbacks::data_came);
  nghttp2_session_callbacks_set_data_source_read_length_callback(callbacks,
                                                                 Callbacks::longest_data);
  nghttp2_session_callbacks_set_send_data_callback(callbacks, Callbacks::send_data);
  nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, Callbacks::frame_went);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, Callbacks::stream_closed);

  nghttp2_option* options = nullptr;
  need(nghttp2_option_new(&options));
  const OnExit free_options([&] { nghttp2_option_del(options); });
  nghttp2_option_set_no_http_messaging(options, 1);
  nghttp2_option_set_no_auto_window_update(options, 1);
  nghttp2_option_set_no_closed_streams(options, 1);
  nghttp2_option_set_peer_max_concurrent_streams(options, max_streams);
  // Resetting is how a host leaves a call, and it may do so at any rate.
  nghttp2_option_set_stream_reset_rate_limit(options, UINT32_MAX, UINT32_MAX);

  const auto make = role == Role::host ? nghttp2_session_client_new2 : nghttp2_session_server_new2;
  need(make(&http2_, callbacks, this, options));
  const std::array<nghttp2_settings_entry, 3> settings = {
      {{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, stream_window},
       {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, max_data_bytes},
       {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}}};
  need(nghttp2_submit_settings(http2_, 0, settings.data(), settings.size()));
  need(nghttp2_session_set_local_window_size(http2_, 0, 0, NGHTTP2_MAX_WINDOW_SIZE));
}

Multiplexer::~Multiplexer() {
  cut_all({Code::unavailable, "the channel's session has ended"});
  nghttp2_session_del(http2_);
}

void Multiplexer::cut_all(const Error& reason) {
  for (const auto& [id, call] : std::exchange(calls_, {})) Callbacks::end(*call, reason);
}

std::shared_ptr<Call> Multiplexer::add(int32_t id) {
  auto call = calls_[id] = std::make_shared<Call>();
  call->multiplexer = this;
  call->id = id;
  return call;
}

Call* Multiplexer::find(int32_t id) {
  const auto found = calls_.find(id);
  return found == calls_.end() ? nullptr : found->second.get();
}

Result<std::unique_ptr<Stream>> Multiplexer::open() {
  if (calls_.size() >= max_streams) {
    return fail(Code::exhausted, "{} calls to the guest are open already", max_streams);
  }
  const int32_t id = nghttp2_submit_request(http2_, nullptr, nullptr, 0, &Callbacks::data, nullptr);
  has_output_.notify_all();
  if (id < 0) {
    // After 2^30 calls the ids run out, and only a new session has more.
    reject(nghttp2_strerror(id));
    return fail(Code::unavailable, "open a call to the guest: {}", nghttp2_strerror(id));
  }
  const auto call = add(id);
  call->announced = true;
  return make_stream(call);
}

int Multiplexer::reject(std::string why) {
  if (!fault_) fault_ = std::move(why);
  return NGHTTP2_ERR_CALLBACK_FAILURE;
}

Result<void> Multiplexer::verdict(int64_t status) {
  if (status < 0) reject(nghttp2_strerror(static_cast<int>(status)));
  if (!fault_) return {};
  return fail(Code::protocol, "the guest broke the channel's protocol: {}", *fault_);
}

Result<void> Multiplexer::receive(std::string_view bytes) {
  const auto status = nghttp2_session_mem_recv(
      http2_, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  if (role_ == Role::host && nghttp2_session_get_outbound_queue_size(http2_) > max_queued_frames) {
    reject("too many frames wait for it");
  }
  return verdict(status);
}

Result<void> Multiplexer::write_to(Session& session) {
  writing_to_ = &session;
  ssize_t size = 0;
  while (!fault_ && session.has_room()) {
    const uint8_t* bytes = nullptr;
    size = nghttp2_session_mem_send(http2_, &bytes);
    if (size <= 0) break;
    session.send(as_text(bytes, size));
  }
  return verdict(size);
}

bool Multiplexer::wants_to_write() const { return nghttp2_session_want_write(http2_) != 0; }

size_t Multiplexer::send_window(const Call& call) const {
  const int32_t window = nghttp2_session_get_stream_remote_window_size(http2_, call.id);
  return window >= 0 ? window : NGHTTP2_INITIAL_WINDOW_SIZE;  // Its HEADERS have yet to go.
}

// Bulk data that there is room for goes straight to the session, which saves a copy.
void Multiplexer::send(Call& call, std::string_view bytes) {
  flush(call);
  call.lent = bytes;
  // A failure is kept, and the next write_to() gives it.
  if (bytes.size() >= bulk_bytes && writing_to_ != nullptr) std::ignore = write_to(*writing_to_);
  call.unsent.append(std::exchange(call.lent, {}));
}

void Multiplexer::flush(Call& call) {
  // The guest's HEADERS wait for its first frame, to share a write with it.
  need(std::exchange(call.announced, true)
           ? nghttp2_session_resume_data(http2_, call.id)
           : nghttp2_submit_response(http2_, call.id, nullptr, 0, &Callbacks::data));
  has_output_.notify_all();
}

void Multiplexer::credit(Call& call) {
  const size_t read = call.uncredited - call.incoming.unread();
  if (read == 0) return;
  call.uncredited -= read;
  need(nghttp2_session_consume_stream(http2_, call.id, read));
  call.credited += read;
  if (call.credited >= stream_window) widen_if_free(call);
  if (wants_to_write()) has_output_.notify_all();
}

void Multiplexer::widen_if_free(Call& call) {
  call.credited = 0;
  const auto is_wide = [](const auto& entry) { return entry.second->window == wide_window; };
  if (call.window == wide_window ||
      std::cmp_greater_equal(std::ranges::count_if(calls_, is_wide), max_wide_streams)) {
    return;
  }
  call.window = wide_window;
  need(nghttp2_session_set_local_window_size(http2_, 0, call.id, wide_window));
}

void Multiplexer::drop(Call& call) {
  call.dropped = true;
  if (call.finished && !call.finish_sent) return;  // frame_went() comes back to it.
  nghttp2_submit_rst_stream(http2_, 0, call.id, call.finished ? NGHTTP2_NO_ERROR : NGHTTP2_CANCEL);
  has_output_.notify_all();
}

}  // namespace airlock::channel
